INSERT INTO lanes.attempts VALUES
	(3, 2, '2026-12-31 23:51:59.178653+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'lost', 'suspect', 'first', 'Node first died while it held this job.', NULL),
	(4, 3, '2026-12-31 23:51:59.198443+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 'lost', 'pay', 'first', 'Node first died while it held this job.', NULL),
	(7, 5, '2026-12-31 23:52:05.058399+00', NULL, 1, 1, 0.001338568, 0.0001146, 8.2182e-05, 3.2418e-05, 0, 0, 0, false, 'done', 'answer', 'first', NULL, NULL),
	(8, 6, '2026-12-31 23:52:05.110622+00', NULL, 1, 1, 0.001597588, 0.000906185, 0.000622924, 0.000283261, 0, 0.08637497, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(8, 7, '2026-12-31 23:52:05.159223+00', NULL, 1, 2, 0.020359859, 0.000561073, 0.000526742, 3.4331e-05, 0, 0.026077798, 0, false, 'done', 'hasty', 'first', NULL, NULL),
	(9, 8, '2026-12-31 23:52:05.210707+00', NULL, 1, 1, 0.001274547, 0.000741941, 0.000462977, 0.000278964, 0, 0.013697577, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(9, 9, '2026-12-31 23:52:05.266678+00', NULL, 1, 2, 0.043484155, 0.000613651, 0.000460503, 0.000153148, 0, 0.014460729, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(9, 10, '2026-12-31 23:52:05.355825+00', NULL, 1, 3, 0.037728455, 0.000615794, 0.000482466, 0.000133328, 0, 0.009387828, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(10, 11, '2026-12-31 23:52:05.375269+00', NULL, 1, 1, 0.005102902, 0.000543337, 0.000509907, 3.343e-05, 0, 0.010912372, 0, true, 'fail', 'hasty', 'first', 'Fail: no', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 16, in act
    raise lanes.Fail("no")
lanes.model.errors.Fail: no
'),
	(10, 12, '2026-12-31 23:52:06.63444+00', NULL, 1, 2, 0.027473735, 0.000463659, 0.000433143, 3.0516e-05, 0, 0.01239985, 0, true, 'fail', 'hasty', 'first', 'Fail: no', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 16, in act
    raise lanes.Fail("no")
lanes.model.errors.Fail: no
'),
	(11, 13, '2026-12-31 23:52:06.70669+00', NULL, 1, 1, 0.001154681, 0.000127619, 9.9698e-05, 2.7921e-05, 0, 0.016961811, 0, false, 'done', 'hasty', 'first', NULL, NULL),
	(11, 14, '2026-12-31 23:52:06.762341+00', NULL, 2, 1, 0.007956241, 9.7745e-05, 7.7405e-05, 2.0340001e-05, 0, 0.020968983, 0, false, 'done', 'hasty', 'first', NULL, NULL),
	(13, 15, '2026-12-31 23:52:06.813656+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'cancelled', 'plain', 'first', 'Cancelled while it was running.', NULL),
	(14, 16, '2026-12-31 23:52:08.065496+00', NULL, 1, 1, 0.004530323, 0.000917963, 0.000506522, 0.000411441, 0, 0.003305898, 0, true, 'error', 'plain', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(16, 17, '2026-12-31 23:52:11.146065+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'cancelled', 'plain', 'first', 'Cancelled while it was running.', NULL),
	(18, 18, '2026-12-31 23:52:13.09428+00', NULL, 1, 1, 0.000966019, 0.000768772, 0.000393615, 0.000375157, 0, 0.014173984, 0, true, 'error', 'plain', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(19, 19, '2026-12-31 23:52:13.123618+00', NULL, 1, 1, 0.000923886, 0.000142091, 0.000119497, 2.2594e-05, 0, 0.008218532, 0, false, 'snooze', 'plain', 'first', NULL, NULL),
	(21, 20, '2026-12-31 23:52:13.161836+00', NULL, 1, 1, 0.007089797, 9.7354e-05, 7.6283e-05, 2.1071e-05, 0, 0.011616147, 0, false, 'done', 'plain', 'first', NULL, NULL),
	(25, 21, '2026-12-31 23:52:13.224263+00', NULL, 1, 1, 0.001753194, 0.24730343, 0.012150851, 0.07032725, 0.16482532, 0.012145933, 0, true, 'error', 'export', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 70, in export
    return await act(ctx, "error", 1)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(26, 22, '2026-12-31 23:52:13.499094+00', NULL, 1, 1, 0.002340626, 0.000225074, 0.000198014, 2.7060001e-05, 0, 0.20860508, 0, false, 'done', 'split', 'first', NULL, NULL),
	(29, 24, '2026-12-31 23:52:13.727451+00', NULL, 1, 1, 0.18027124, 7.5743e-05, 5.7866e-05, 1.7876999e-05, 0, 0.013170725, 1, false, 'done', 'part', 'first', NULL, NULL),
	(30, 24, '2026-12-31 23:52:13.72757+00', NULL, 1, 1, 0.18039021, 1.359e-05, 9.273e-06, 4.3170003e-06, 0, 0.013170725, 0, false, 'done', 'part', 'first', NULL, NULL),
	(31, 25, '2026-12-31 23:52:13.880755+00', NULL, 1, 1, 0.02504954, 0.000214528, 0.00019014301, 2.4384999e-05, 0, 0.015095442, 0, false, 'done', 'join', 'first', NULL, NULL),
	(28, 23, '2026-12-31 23:52:13.527693+00', NULL, 1, 1, 0.019263117, 5.6644e-05, 5.1156e-05, 5.488e-06, 0, 0.10855252, 1, false, 'done', 'split', 'first', NULL, NULL),
	(27, 23, '2026-12-31 23:52:13.527484+00', NULL, 1, 1, 0.022580987, 0.00016824, 0.000146057, 2.2183001e-05, 0, 0.10855252, 0, false, 'done', 'split', 'first', NULL, NULL),
	(32, 26, '2026-12-31 23:52:14.01461+00', NULL, 1, 1, 0.25313535, 8.8882e-05, 6.8591e-05, 2.0291001e-05, 0, 0.048795532, 0, false, 'done', 'part', 'first', NULL, NULL),
	(33, 26, '2026-12-31 23:52:14.014779+00', NULL, 1, 1, 0.25324252, 0.000381096, 0.000372313, 8.782999e-06, 0, 0.03643716, 0, true, 'fail', 'part', 'first', 'Fail: no', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 16, in act
    raise lanes.Fail("no")
lanes.model.errors.Fail: no
'),
	(35, 26, '2026-12-31 23:52:14.01517+00', NULL, 1, 1, 0.10238256, 3.1917e-05, 2.5337999e-05, 6.579001e-06, 0, 0.009159168, 0, false, 'done', 'part', 'first', NULL, NULL),
	(38, 27, '2026-12-31 23:52:20.966376+00', NULL, 1, 1, 0.05524249, 0.000136753, 9.7665e-05, 3.9088e-05, 0, 0.012991508, 1, false, 'done', 'day', 'first', NULL, NULL),
	(39, 27, '2026-12-31 23:52:20.966606+00', NULL, 1, 1, 0.05547294, 3.3811e-05, 2.3435001e-05, 1.0376e-05, 0, 0.012991508, 2, false, 'done', 'day', 'first', NULL, NULL),
	(60, 34, '2026-12-31 23:52:36.991978+00', 126967808, 1, 1, 0.008855804, 0.23874082, 0, 0.23874082, 0, 0.008638005, 0, false, 'memory', 'hungry', 'first', 'It was killed for taking more than its 100 MB of memory.', NULL);
INSERT INTO lanes.backfill_shares VALUES
	(2, 40),
	(3, 44),
	(3, 45),
	(4, 49);
INSERT INTO lanes.backfills OVERRIDING SYSTEM VALUE VALUES
	(1, 'day', 'select generate_series(1, 2) as n, ''work'' as how, 1 as version', '63658a01f05e5214bd03148d34cac7b71bff26e1fa13ea085d0609d7d40e5199', 'cea6dd4b34e41dea4546370908eafa77055d5608c1d935fad9bb586cf224f23b', 2, 2, 2, 0, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:52:20.816079+00', true, false),
	(2, 'day', 'select generate_series(2, 6) as n, ''work'' as how, 1 as version', '2b021b73f28a9ef463da8cfdb7732b7445f7e509a23ebc8058bde9f02cb5703e', '60252942961d41c3ce2e230696ae68a2d93d23a71cfcba4ce35d7b651033169c', 5, 5, 3, 2, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:52:27.435572+00', true, false),
	(3, 'day', 'select generate_series(5, 8) as n, ''work'' as how, 1 as version', 'd41462eede83bf5bba35f94d91bfb79c029674e90582b5899657c23bdf1dd5b2', '1216b120346dab8b0f600e99e76fb5f77f3d4cfc68191326904c5ebf11954abd', 4, 4, 2, 2, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:52:30.381969+00', true, false),
	(4, 'day', 'select generate_series(8, 9) as n, ''work'' as how, 1 as version', 'f96a3234d5cebdca44c0a9aaaac9f5b502ffbabd10523a1ebc8f6fb09357efdc', 'c74b0ceba5a98a2344802220cf7d563a00ef8e00431702d8183dfb3dc2664616', 2, 2, 1, 1, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:52:33.775904+00', true, true);
INSERT INTO lanes.calls OVERRIDING SYSTEM VALUE VALUES
	(25, 1, '76b481ead1cd8e1789acb0383ef352e9', '76b481ead1cd8e1789acb0383ef352e9', 'ac8d8342bbb2362d13f0a559a3621bb4', 'ac8d8342bbb2362d13f0a559a3621bb4'),
	(25, 2, '76b481ead1cd8e1789acb0383ef352e9', '22a7a4745e137e5d596cd1839034d1a7', 'c100f95c1913f9c72fc1f4ef0847e1e7', 'c100f95c1913f9c72fc1f4ef0847e1e7'),
	(25, 4, '76b481ead1cd8e1789acb0383ef352e9', '3e531482761990b3c88cade4ab62cf3e', 'c100f95c1913f9c72fc1f4ef0847e1e7', 'c100f95c1913f9c72fc1f4ef0847e1e7'),
	(25, 5, 'a5b8f1259df4f63c1c2bc9b7ccd512f3', 'a5b8f1259df4f63c1c2bc9b7ccd512f3', 'ba2df4903a2c14e86dc3bcca58911b44', 'ba2df4903a2c14e86dc3bcca58911b44'),
	(25, 6, 'f908cc5999b4c12c12f220e581d5d916', 'f908cc5999b4c12c12f220e581d5d916', 'ba2df4903a2c14e86dc3bcca58911b44', 'ba2df4903a2c14e86dc3bcca58911b44');
INSERT INTO lanes.durations VALUES
	('answer', 3, 1, 3, 0.00011460000041552121),
	('hasty', -10000, 1, NULL, 0.0005610729995169095),
	('part', -10000, 2, NULL, 4.4666499888990074e-05),
	('plain', -10000, 1, NULL, 9.735399999044603e-05),
	('split', -10000, 1, NULL, 0.00022507400080939988),
	('join', -10000, 1, NULL, 0.00021452799956023227),
	('day', -10000, 2, NULL, 8.528199987267726e-05);
INSERT INTO lanes.footprints VALUES
	('answer', 3, 1, 8.218200036935741e-05, 0.00011460000041552121, 0),
	('hasty', -10000, 1, 0.0005267420000000245, 0.0005610729995169095, 0),
	('part', -10000, 2, 3.356949991939473e-05, 4.4666499888990074e-05, 0),
	('plain', -10000, 1, 7.628300045325886e-05, 9.735399999044603e-05, 0),
	('split', -10000, 1, 0.0001980139999999686, 0.00022507400080939988, 0),
	('join', -10000, 1, 0.00019014300050912425, 0.00021452799956023227, 0),
	('day', -10000, 2, 6.054999994375976e-05, 8.528199987267726e-05, 0);
INSERT INTO lanes.forecast_turn VALUES
	('2026-12-31 23:54:34.405686+00', '2026-12-31 23:52:46.027351+00', 0, 3, '2026-12-31 23:52:34.405226+00', '2026-12-31 23:52:35.156901+00');
INSERT INTO lanes.forecasts VALUES
	('2026-12-31', '2026-12-31 23:52:06.60498+00', '2026-12-31 23:52:06.60498+00', '2026-12-31 23:52:06.625286+00', '2026-12-31 23:52:06.663892+00', '2027-01-01 07:00:00+00', 'unknown', 'lane:external', '1 job of suspect cannot start while paused. `lanes resume` ends that', '{"external": {"jobs": 1, "work_seconds": 0.010339429999476124, "finish_seconds": 0.020305982905915114, "finish_p95_seconds": 0.05891201868018985}}', '{"2 jobs of sampled cannot be forecast: the task has no timings yet. `lanes measure` takes some.","1 job of suspect cannot start while paused. `lanes resume` ends that."}'),
	('2026-12-31', '2026-12-31 23:52:34.405686+00', '2026-12-31 23:52:34.405686+00', '2027-01-01 14:40:20.476683+00', '2027-01-02 05:06:35.39423+00', '2027-01-01 07:00:00+00', 'unknown', 'lane:external', '2 jobs of day cannot start while paused. `lanes resume` ends that', '{"external": {"jobs": 6, "work_seconds": 0.03248796400112042, "finish_seconds": 53266.07099718831, "finish_p95_seconds": 105240.98854393032}}', '{"2 jobs of sampled cannot be forecast: the task has no timings yet. `lanes measure` takes some.","1 job of export cannot be forecast: the task has no timings yet. `lanes measure` takes some.","2 jobs of day cannot start while paused. `lanes resume` ends that.","2 jobs of paused cannot start while paused. `lanes resume` ends that.","1 job of suspect cannot start while paused. `lanes resume` ends that.","1 job of join cannot start, behind a part that ended badly. `lanes status` names it."}');
INSERT INTO lanes.gauges VALUES
	('first', '2026-12-31', 3, 18, '2026-12-31 23:52:38.46818+00', '{"cores": {"used": 0.2, "budget": 1.5}, "lanes": {"heavy": {"own": 1, "granted": 1, "running": 1, "is_async": false}, "small": {"own": 2, "granted": 2, "running": 0, "is_async": true}, "placing": {"own": 1, "granted": 1, "running": 0, "is_async": true}, "external": {"own": 30, "granted": 30, "running": 5, "is_async": true}, "sampling": {"own": 1, "granted": 1, "running": 1, "is_async": true}}, "memory": {"used": 15000000, "budget": 21741424230}, "partners": {"ledger": {"p95": 0.013707011000406055, "in_use": 0, "median": 0.005523140000150306, "breaker": "closed", "permits": 4}}, "underway": [[60, 35, 0, 0.8467679120003595], [36, 26, 0, 24.45306072600033], [53, 28, 2, 3.596728045000418], [54, 29, 1, 2.576420489999691], [56, 30, 3, 1.567151563999687], [57, 31, 4, 1.5259970619999876], [5, 4, 0, 36.760393348000434]]}'),
	('second', '2026-12-31', 4, 0, '2026-12-31 23:52:38.629416+00', '{"cores": {"used": 0.0, "budget": 1.5}, "lanes": {"heavy": {"own": 1, "granted": 1, "running": 0, "is_async": false}, "small": {"own": 2, "granted": 2, "running": 0, "is_async": true}, "placing": {"own": 1, "granted": 1, "running": 0, "is_async": true}, "external": {"own": 30, "granted": 30, "running": 0, "is_async": true}, "sampling": {"own": 1, "granted": 1, "running": 0, "is_async": true}}, "memory": {"used": 15000000, "budget": 21741424230}, "partners": {"ledger": {"p95": null, "in_use": 0, "median": null, "breaker": "closed", "permits": 4}}, "underway": []}');
INSERT INTO lanes.habits VALUES
	('export', '2026-12-31', 'requests', 'ledger', -41, 1, 0.0008659459999762475),
	('export', '2026-12-31', 'requests', 'ledger', -34, 1, 0.0030372589999387856),
	('export', '2026-12-31', 'requests', 'ledger', -33, 1, 0.0036238000002413173),
	('export', '2026-12-31', 'requests', 'ledger', -31, 1, 0.004915858999993361),
	('export', '2026-12-31', 'requests', 'ledger', -30, 1, 0.005574837000494881),
	('export', '2026-12-31', 'requests', 'ledger', -28, 1, 0.008062840000093274),
	('export', '2026-12-31', 'requests', 'ledger', -27, 1, 0.009386155999891344),
	('export', '2026-12-31', 'requests', 'ledger', -26, 1, 0.012535761999970418),
	('export', '2026-12-31', 'requests', 'ledger', -25, 1, 0.013743255000008503),
	('split', '2026-12-31', 'follow-up', 'part', -10000, 6, 0),
	('split', '2026-12-31', 'join', 'join', -10000, 3, 0);
INSERT INTO lanes.jobs VALUES
	(3, '2026-12-31 23:51:59.161217+00', '2026-12-31 23:51:59.161217+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 0, 61, 0, false, true, false, true, false, false, 'suspect', '1', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:51:59.165723+00', 1, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, 'Node first died while it held this job.'),
	(4, '2026-12-31 23:51:59.183661+00', '2026-12-31 23:51:59.183661+00', 0, DEFAULT, DEFAULT, 'uncertain', 0, 1, 1, 1, 61, 0, false, true, false, true, false, false, 'pay', '1', '', '', '2026-12-31 23:52:00.748782+00', NULL, NULL, NULL, '2026-12-31 23:51:59.185527+00', 1, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, 'Node first died while it held this job.'),
	(2, '2026-12-31 23:51:58.581836+00', '2999-01-01 00:00:00+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'plain', '2', '', '', '2026-11-21 23:51:59.117553+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\x6e9979342931239bde392a0af165ede0acc2dfff0723bac5442106f32adcaad8', NULL, NULL),
	(1, '2026-12-31 23:51:58.394239+00', '2026-12-31 23:51:58.394239+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'plain', '1', '', '', '2026-11-21 23:51:58.567314+00', NULL, NULL, NULL, '2026-12-31 23:51:58.508347+00', 1, NULL, NULL, NULL, '\x9fed06de059937712058f6d87950a0d726da3458523fb197e1a8fe39e9828ef8', NULL, NULL),
	(5, '2026-12-31 23:52:01.685086+00', '2026-12-31 23:52:01.685086+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'sampled', '1', '', '', NULL, NULL, NULL, 4, '2026-12-31 23:52:01.701712+00', 3, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(6, '2026-12-31 23:52:01.722969+00', '2026-12-31 23:52:01.722969+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'sampled', '2', 'measure', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(7, '2026-12-31 23:52:04.964601+00', '2026-12-31 23:52:04.964601+00', 0, DEFAULT, DEFAULT, 'done', 5, 1, 1, 0, 25, 0, true, true, false, false, false, false, 'answer', '1', '', '', '2026-12-31 23:52:05.089666+00', 3, NULL, NULL, '2026-12-31 23:52:04.965645+00', 3, NULL, NULL, '{"n": 1}', NULL, '{"n": 1, "text": "é"}', NULL),
	(8, '2026-12-31 23:52:05.107995+00', '2026-12-31 23:52:05.12099+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 2, 1, 65, 0, false, true, false, false, false, false, 'hasty', '1', '', '', '2026-12-31 23:52:05.185309+00', NULL, NULL, NULL, '2026-12-31 23:52:05.140981+00', 3, '2026-12-31', NULL, '{"n": 1, "how": "flaky", "version": 1}', NULL, NULL, NULL),
	(9, '2026-12-31 23:52:05.208418+00', '2026-12-31 23:52:05.302227+00', 0, DEFAULT, DEFAULT, 'failed', 0, 1, 3, 3, 65, 0, false, true, false, false, false, false, 'hasty', '2', '', '', '2026-12-31 23:52:05.356637+00', NULL, NULL, NULL, '2026-12-31 23:52:05.339501+00', 3, '2026-12-31', NULL, '{"n": 2, "how": "error", "version": 1}', NULL, NULL, 'OSError: later'),
	(10, '2026-12-31 23:52:05.366056+00', '2026-12-31 23:52:06.601173+00', 0, DEFAULT, DEFAULT, 'failed', 0, 1, 2, 1, 61, 0, false, true, false, false, false, false, 'hasty', '3', '', '', '2026-12-31 23:52:06.635167+00', NULL, NULL, NULL, '2026-12-31 23:52:06.628394+00', 3, '2026-12-31', NULL, '{"n": 3, "how": "fail", "version": 1}', NULL, NULL, 'Fail: no'),
	(11, '2026-12-31 23:52:06.75241+00', '2026-12-31 23:52:06.75241+00', 1, DEFAULT, DEFAULT, 'done', 0, 2, 1, 0, 61, 0, false, true, false, false, false, false, 'hasty', '4', '', '', '2026-12-31 23:52:06.783899+00', NULL, NULL, NULL, '2026-12-31 23:52:06.760204+00', 3, NULL, NULL, '{"n": 4, "how": "work", "version": 2}', NULL, NULL, NULL),
	(13, '2026-12-31 23:52:06.811597+00', '2026-12-31 23:52:06.811597+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'plain', '3', '', '', '2026-12-31 23:52:07.969053+00', NULL, NULL, NULL, '2026-12-31 23:52:06.813411+00', 3, NULL, NULL, '{"n": 3, "how": "hang", "version": 1}', NULL, NULL, 'Cancelled while it was running.'),
	(14, '2026-12-31 23:52:08.057466+00', '2027-01-01 04:39:31.262673+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 1, 1, 65, 0, false, false, false, false, false, false, 'plain', '4', '', '', '2026-12-31 23:52:09.297652+00', NULL, NULL, NULL, '2026-12-31 23:52:08.061806+00', 3, '2026-12-31', NULL, '{"n": 4, "how": "error", "version": 1}', NULL, NULL, 'OSError: later'),
	(15, '2026-12-31 23:52:09.397931+00', '2026-12-31 23:52:09.397931+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'paused', '1', '', '', '2026-12-31 23:52:11.017819+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 1, "how": "work", "version": 1}', NULL, NULL, NULL),
	(24, '2026-12-31 23:52:13.20453+00', '2026-12-31 23:52:13.20453+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'paused', '3', 'node:first', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "work", "version": 1}', NULL, NULL, NULL),
	(16, '2026-12-31 23:52:11.156428+00', '2026-12-31 23:52:11.156428+00', 2, DEFAULT, DEFAULT, 'cancelled', 0, 2, 0, 0, 61, 0, false, true, false, false, false, false, 'plain', '5', '', '', '2026-12-31 23:52:12.918345+00', NULL, NULL, NULL, '2026-12-31 23:52:11.14581+00', 3, NULL, NULL, '{"n": 5, "how": "work", "version": 2}', NULL, NULL, 'Cancelled while it was running.'),
	(18, '2026-12-31 23:52:13.086173+00', '2027-01-01 04:25:21.25408+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 1, 65, 0, false, false, false, false, false, false, 'plain', '6', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:13.086998+00', 3, '2026-12-31', NULL, '{"n": 6, "how": "error", "version": 1}', NULL, NULL, 'OSError: later'),
	(19, '2026-12-31 23:52:13.12016+00', '2027-01-01 04:52:13.124114+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 0, 65, 0, false, false, false, false, false, false, 'plain', '7', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:13.120952+00', 3, '2026-12-31', NULL, '{"n": 7, "how": "snooze", "version": 1}', NULL, NULL, NULL),
	(20, '2026-12-31 23:52:13.135898+00', '2027-01-01 04:52:13.13155+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'plain', '8', '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 8, "how": "work", "version": 1}', NULL, NULL, NULL),
	(21, '2026-12-31 23:52:13.191958+00', '2027-01-01 04:52:13.190997+00', 3, DEFAULT, DEFAULT, 'waiting', 0, 2, 0, 0, 61, 0, false, false, false, false, false, false, 'plain', '9', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:13.159681+00', 3, NULL, NULL, '{"n": 9, "how": "work", "version": 2}', NULL, NULL, NULL),
	(23, '2026-12-31 23:52:13.197948+00', '2026-12-31 23:52:13.197948+00', 0, DEFAULT, DEFAULT, 'waiting', -3, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'paused', '2', '', '', NULL, NULL, 2.5, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(25, '2026-12-31 23:52:13.212062+00', '2027-01-01 03:51:14.393659+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 1, 5, 0, false, false, false, false, false, false, 'export', 'k', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:13.213664+00', 3, '2026-12-31', NULL, '{}', NULL, NULL, 'OSError: later'),
	(26, '2026-12-31 23:52:13.485426+00', '2026-12-31 23:52:13.485426+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'split', '10', '', '', '2026-12-31 23:52:13.708152+00', NULL, NULL, NULL, '2026-12-31 23:52:13.487574+00', 3, NULL, NULL, '{"n": 10, "how": "work"}', NULL, NULL, NULL),
	(29, '2026-12-31 23:52:13.537705+00', '2026-12-31 23:52:13.537705+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '10', '', '', '2026-12-31 23:52:13.752984+00', NULL, NULL, NULL, '2026-12-31 23:52:13.717404+00', 3, '2026-12-31', NULL, '{"n": 10, "how": "work", "version": 1}', NULL, NULL, NULL),
	(30, '2026-12-31 23:52:13.537705+00', '2026-12-31 23:52:13.537705+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '11', '', '', '2026-12-31 23:52:13.752984+00', NULL, NULL, NULL, '2026-12-31 23:52:13.717404+00', 3, '2026-12-31', NULL, '{"n": 11, "how": "work", "version": 1}', NULL, NULL, NULL),
	(31, '2026-12-31 23:52:13.552116+00', '2026-12-31 23:52:13.850017+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 225, 0, false, true, false, false, true, false, 'join', '10', '', '', '2026-12-31 23:52:13.881297+00', NULL, NULL, NULL, '2026-12-31 23:52:13.857501+00', 3, '2026-12-31', NULL, '{"n": 10}', NULL, '["done", "done"]', NULL),
	(34, '2026-12-31 23:52:13.794437+00', '2026-12-31 23:52:13.794437+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 28, 0, false, false, false, false, true, true, 'join', '20', '', '', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31', NULL, '{"n": 20}', NULL, NULL, NULL),
	(32, '2026-12-31 23:52:13.760526+00', '2026-12-31 23:52:13.760526+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '20', '', '', '2026-12-31 23:52:14.028427+00', NULL, NULL, NULL, NULL, 3, '2026-12-31', NULL, '{"n": 20, "how": "work", "version": 1}', NULL, NULL, NULL),
	(33, '2026-12-31 23:52:13.760526+00', '2026-12-31 23:52:13.760526+00', 0, DEFAULT, DEFAULT, 'failed', 0, 1, 1, 1, 61, 0, false, true, false, false, false, false, 'part', '21', '', '', '2026-12-31 23:52:14.029599+00', NULL, NULL, NULL, '2026-12-31 23:52:14.013451+00', 3, '2026-12-31', NULL, '{"n": 21, "how": "fail", "version": 1}', NULL, NULL, 'Fail: no'),
	(35, '2026-12-31 23:52:13.912069+00', '2026-12-31 23:52:13.912069+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '30', '', '', '2026-12-31 23:52:14.046067+00', NULL, NULL, NULL, NULL, 3, '2026-12-31', NULL, '{"n": 30, "how": "work", "version": 1}', NULL, NULL, NULL),
	(36, '2026-12-31 23:52:13.912069+00', '2026-12-31 23:52:13.912069+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '31', '', '', NULL, NULL, NULL, 26, '2026-12-31 23:52:14.013451+00', 3, '2026-12-31', NULL, '{"n": 31, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(40, '2026-12-31 23:52:23.008948+00', '2026-12-31 23:52:23.008948+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '3', '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "work", "version": 1}', NULL, NULL, NULL),
	(53, '2026-12-31 23:52:34.868606+00', '2026-12-31 23:52:34.868606+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'plain', '10', '', '', NULL, NULL, NULL, 28, '2026-12-31 23:52:34.870332+00', 3, NULL, NULL, '{"n": 10, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(54, '2026-12-31 23:52:36.89688+00', '2026-12-31 23:52:36.89688+00', 4, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, true, false, false, false, 'plain', '11', '', '', NULL, NULL, NULL, 29, '2026-12-31 23:52:35.890676+00', 3, NULL, NULL, '{"n": 11, "how": "work", "version": 2}', NULL, NULL, NULL),
	(56, '2026-12-31 23:52:36.899074+00', '2026-12-31 23:52:36.899074+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'pay', '2', '', '', NULL, NULL, NULL, 30, '2026-12-31 23:52:36.900325+00', 3, NULL, 'uncertain', '{"n": 2, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(37, '2026-12-31 23:52:13.914533+00', '2026-12-31 23:52:13.914533+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 28, 0, false, false, false, false, true, true, 'join', '30', '', '', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31', NULL, '{"n": 30}', NULL, NULL, NULL),
	(28, '2026-12-31 23:52:13.492468+00', '2026-12-31 23:52:13.492468+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'split', '30', '', '', '2026-12-31 23:52:13.985452+00', NULL, NULL, NULL, '2026-12-31 23:52:13.511019+00', 3, NULL, NULL, '{"n": 30, "how": "hang"}', NULL, NULL, NULL),
	(27, '2026-12-31 23:52:13.488941+00', '2026-12-31 23:52:13.488941+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'split', '20', '', '', '2026-12-31 23:52:13.985452+00', NULL, NULL, NULL, '2026-12-31 23:52:13.511019+00', 3, NULL, NULL, '{"n": 20, "how": "fail"}', NULL, NULL, NULL),
	(38, '2026-12-31 23:52:20.904399+00', '2026-12-31 23:52:20.904399+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'day', '1', 'backfill:1', '', '2026-12-31 23:52:21.000079+00', NULL, NULL, NULL, '2026-12-31 23:52:20.958989+00', 3, NULL, NULL, '{"n": 1, "how": "work", "version": 1}', NULL, NULL, NULL),
	(39, '2026-12-31 23:52:20.904399+00', '2026-12-31 23:52:20.904399+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'day', '2', 'backfill:1', '', '2026-12-31 23:52:21.000079+00', NULL, NULL, NULL, '2026-12-31 23:52:20.958989+00', 3, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(43, '2026-12-31 23:52:27.473273+00', '2026-12-31 23:52:27.473273+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '4', 'backfill:2', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 4, "how": "work", "version": 1}', NULL, NULL, NULL),
	(44, '2026-12-31 23:52:27.473273+00', '2026-12-31 23:52:27.473273+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '5', 'backfill:2', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 5, "how": "work", "version": 1}', NULL, NULL, NULL),
	(45, '2026-12-31 23:52:27.473273+00', '2026-12-31 23:52:27.473273+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '6', 'backfill:2', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 6, "how": "work", "version": 1}', NULL, NULL, NULL),
	(49, '2026-12-31 23:52:30.396868+00', '2026-12-31 23:52:30.396868+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '8', 'backfill:3', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 8, "how": "work", "version": 1}', NULL, NULL, NULL),
	(48, '2026-12-31 23:52:30.396868+00', '2026-12-31 23:52:30.396868+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '7', 'shared:3', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 7, "how": "work", "version": 1}', NULL, NULL, NULL),
	(52, '2026-12-31 23:52:33.793038+00', '2026-12-31 23:52:33.793038+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '9', 'backfill:4', '', '2026-12-31 23:52:34.804082+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9, "how": "work", "version": 1}', NULL, NULL, NULL),
	(57, '2026-12-31 23:52:36.922227+00', '2026-12-31 23:52:36.922227+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'locked', '1', '', '', NULL, NULL, NULL, 31, '2026-12-31 23:52:36.934817+00', 3, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(58, '2026-12-31 23:52:36.947506+00', '2026-12-31 23:52:36.947506+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'locked', '2', '', '0', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(59, '2026-12-31 23:52:36.959287+00', '2026-12-31 23:52:36.959287+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'locked', '3', '', '0', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "work", "version": 1}', NULL, NULL, NULL),
	(60, '2026-12-31 23:52:36.980696+00', '2026-12-31 23:52:36.980696+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 2, 0, 25, 0, false, true, false, false, false, false, 'hungry', '1', '', '', NULL, NULL, NULL, 35, '2026-12-31 23:52:37.618367+00', 3, '2026-12-31', NULL, '{"n": 1}', NULL, NULL, 'It was killed for taking more than its 100 MB of memory.'),
	(68, '2026-12-31 23:52:38.616661+00', '2026-12-31 23:52:38.616661+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '7', '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 7, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(62, '2026-12-31 23:52:38.606847+00', '2026-12-31 23:52:38.606847+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '1', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:38.619223+00', NULL, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(64, '2026-12-31 23:52:38.607564+00', '2026-12-31 23:52:38.607564+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '3', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:38.619223+00', NULL, NULL, NULL, '{"n": 3, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(65, '2026-12-31 23:52:38.60927+00', '2026-12-31 23:52:38.60927+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '4', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:38.619223+00', NULL, NULL, NULL, '{"n": 4, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(66, '2026-12-31 23:52:38.609694+00', '2026-12-31 23:52:38.609694+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '5', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:38.619223+00', NULL, NULL, NULL, '{"n": 5, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(67, '2026-12-31 23:52:38.611546+00', '2026-12-31 23:52:38.611546+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '6', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:52:38.619223+00', NULL, NULL, NULL, '{"n": 6, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(63, '2026-12-31 23:52:38.607264+00', '2026-12-31 23:52:38.607264+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'placed', '2', 'near:first', '', NULL, NULL, NULL, 36, '2026-12-31 23:52:38.627862+00', 3, NULL, NULL, '{"n": 2, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(70, '2026-12-31 23:52:38.641599+00', '2026-12-31 23:52:38.641599+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 37, 0, false, true, false, false, false, false, 'tiny', '1', '', '', NULL, NULL, 1e-05, NULL, NULL, NULL, NULL, NULL, '{"n": 1, "how": "hang"}', NULL, NULL, NULL),
	(71, '2026-12-31 23:52:38.641599+00', '2026-12-31 23:52:38.641599+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 37, 0, false, true, false, false, false, false, 'tiny', '2', '', '', NULL, NULL, 1e-05, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "hang"}', NULL, NULL, NULL),
	(72, '2026-12-31 23:52:38.641599+00', '2026-12-31 23:52:38.641599+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 37, 0, false, true, false, false, false, false, 'tiny', '3', '', '', NULL, NULL, 1e-05, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "hang"}', NULL, NULL, NULL),
	(73, '2026-12-31 23:52:38.641599+00', '2026-12-31 23:52:38.641599+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 37, 0, false, true, false, false, false, false, 'tiny', '4', '', '', NULL, NULL, 1e-05, NULL, NULL, NULL, NULL, NULL, '{"n": 4, "how": "hang"}', NULL, NULL, NULL),
	(74, '2026-12-31 23:52:38.641599+00', '2026-12-31 23:52:38.641599+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 37, 0, false, true, false, false, false, false, 'tiny', '5', '', '', NULL, NULL, 1e-05, NULL, NULL, NULL, NULL, NULL, '{"n": 5, "how": "hang"}', NULL, NULL, NULL),
	(61, '2026-12-31 23:52:38.606254+00', '2026-12-31 23:52:38.606254+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'placed', '0', 'near:second', '', NULL, NULL, NULL, 38, '2026-12-31 23:52:38.696675+00', 4, NULL, NULL, '{"n": 0, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(69, '2026-12-31 23:52:38.764718+00', '2026-12-31 23:52:38.764718+00', 5, DEFAULT, DEFAULT, 'waiting', 0, 2, 0, 0, 61, 0, false, true, false, false, false, false, 'tiny', '0', '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 0, "how": "work", "version": 2}', NULL, NULL, NULL);
INSERT INTO lanes.joins VALUES
	(31, false, 1),
	(34, false, 2),
	(37, false, 2);
INSERT INTO lanes.locks VALUES
	('0', 57, 31, 3, 'locked');
INSERT INTO lanes.migrations VALUES
	(1, '2026-12-31 23:51:56.764682+00'),
	(2, '2026-12-31 23:51:56.764682+00');
INSERT INTO lanes.nodes OVERRIDING SYSTEM VALUE VALUES
	(1, 'first', 'host', 29859, '0.2.0', '{plain,hasty,pay,suspect,paused,day,locked,placed,sampled,tiny,part,answer,split,join,hungry,export}', '00:00:02', '2026-12-31 23:51:57.887797+00', '2026-12-31 23:51:58.949986+00', '2026-12-31 23:52:00.731702+00', '{}', false, '{"cpus": 1.5, "memory": 21741424230, "places": {"heavy": 1, "small": 2, "placing": 1, "external": 30, "sampling": 1}, "free_cpus": 0.0, "free_memory": 21741424230}'),
	(3, 'first', 'host', 29958, '0.2.0', '{plain,hasty,pay,suspect,paused,day,locked,placed,sampled,tiny,part,answer,split,join,hungry,export}', '00:00:02', '2026-12-31 23:52:00.761397+00', '2026-12-31 23:52:38.451591+00', NULL, '{}', false, '{"cpus": 1.5, "memory": 21741424230, "places": {"heavy": 1, "small": 2, "placing": 1, "external": 30, "sampling": 1}, "free_cpus": 0.0, "free_memory": 21641424230}'),
	(4, 'second', 'host', 31489, '0.2.0', '{plain,hasty,pay,suspect,paused,day,locked,placed,sampled,tiny,part,answer,split,join,hungry,export}', '00:00:02', '2026-12-31 23:52:38.252854+00', '2026-12-31 23:52:38.639761+00', NULL, '{}', false, '{"cpus": 1.5, "memory": 21741424230, "places": {"heavy": 1, "small": 2, "placing": 1, "external": 30, "sampling": 1}, "free_cpus": 0.0, "free_memory": 21741424230}');
INSERT INTO lanes.parts VALUES
	(31, 1, 29),
	(31, 2, 30),
	(34, 1, 32),
	(34, 2, 33),
	(37, 1, 35),
	(37, 2, 36);
INSERT INTO lanes.pauses VALUES
	('task', 'paused', '2026-12-31 23:51:59.748526+00'),
	('task', 'suspect', '2026-12-31 23:51:59.748526+00'),
	('task', 'day', '2026-12-31 23:52:22.889177+00');
INSERT INTO lanes.permits VALUES
	('ledger', 3, 3, 0, 0, 4, '2026-12-31 23:52:14.924827+00', '00:00:30', '00:00:00.013707');
INSERT INTO lanes.queue VALUES
	('9a643d09-0050-4411-a9fe-862f62a6a68e');
INSERT INTO lanes.recent_timings VALUES
	('answer', '2026-12-31 23:52:05.498999+00', '{3,8.218200036935741e-05,3.24180000461638e-05}'),
	('hasty', '2026-12-31 23:52:07.545882+00', '{-1,7.740499950159574e-05,2.0340000446594786e-05,-1,9.969799975806382e-05,2.7920999855268747e-05,-1,0.0005267420000000245,3.433099951688501e-05}'),
	('plain', '2026-12-31 23:52:13.583117+00', '{-1,7.628300045325886e-05,2.1070999537187163e-05}'),
	('join', '2026-12-31 23:52:14.62275+00', '{-1,0.00019014300050912425,2.4384999051108025e-05}'),
	('part', '2026-12-31 23:52:14.62275+00', '{-1,2.533799943194026e-05,6.57900091027841e-06,-1,6.859099994471762e-05,2.0290999600547366e-05,-1,9.27299970499007e-06,4.317000275477767e-06,-1,5.786600013379939e-05,1.7876999663712922e-05}'),
	('split', '2026-12-31 23:52:14.62275+00', '{-1,5.1156000154151116e-05,5.488000169862062e-06,-1,0.00014605699925596127,2.2183000510267448e-05,-1,0.0001980139999999686,2.7060000809431273e-05}'),
	('day', '2026-12-31 23:52:21.655105+00', '{-1,2.343500000279164e-05,1.037600031850161e-05,-1,9.766499988472788e-05,3.9087999539333396e-05}');
INSERT INTO lanes.reservations VALUES
	(37, 3, '2026-12-31 23:52:38.649828+00', 74, 'tiny', '{69,70,71,72,73,74}');
INSERT INTO lanes.setups VALUES
	('first', '2026-12-31 23:52:37.690802+00', '{"down": {}, "site": {"name": "first", "node": {"cpus": null, "name": "first", "poll": 1.0, "tags": [], "grace": 60.0, "lease": 2.0, "memory": null, "reserve_cpus": null, "placement_wait": 3600.0, "reserve_memory": null}, "lanes": {"heavy": {"kind": "process", "name": "heavy", "slots": null, "memory": null, "workers": 1, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "small": {"kind": "async", "name": "small", "slots": 2, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "placing": {"kind": "async", "name": "placing", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "external": {"kind": "async", "name": "external", "slots": 30, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "sampling": {"kind": "async", "name": "sampling", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}}, "tasks": ["answer", "day", "export", "hasty", "hungry", "join", "locked", "part", "paused", "pay", "placed", "plain", "sampled", "split", "suspect", "tiny"], "machine": {"cpus": [2, "the machine"], "memory": [25273536512, "the machine"], "own_cpus": null, "own_memory": null}, "database": {"sessions": 8, "work_mem": 8388608, "operations": 2, "per_worker": true, "shared_buffers": 134217728}, "profiles": {"heavy": [null, 100000000], "small": [null, 15048704], "placing": [null, 15048704], "external": [0.8567611038554298, 15048704], "sampling": [null, 15048704]}, "measured_cores": null}, "tasks": {"day": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "pay": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "join": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "part": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "tiny": ["small", 5, [5.0, 4, 1800.0], null, null, null, false], "hasty": ["external", 3, [0.01, 4, 1800.0], null, null, null, false], "plain": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "split": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "answer": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "export": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "hungry": ["heavy", 5, [5.0, 4, 1800.0], null, 100000000, null, false], "locked": ["external", 5, [5.0, 4, 1800.0], null, null, null, true], "paused": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "placed": ["placing", 5, [5.0, 4, 1800.0], null, null, null, false], "sampled": ["sampling", 5, [5.0, 4, 1800.0], null, null, null, false], "suspect": ["external", 5, [5.0, 4, 1800.0], null, null, null, false]}, "draining": false, "hardware": "2 × AMD EPYC"}'),
	('second', '2026-12-31 23:52:38.281314+00', '{"down": {}, "site": {"name": "second", "node": {"cpus": null, "name": "first", "poll": 1.0, "tags": [], "grace": 60.0, "lease": 2.0, "memory": null, "reserve_cpus": null, "placement_wait": 3600.0, "reserve_memory": null}, "lanes": {"heavy": {"kind": "process", "name": "heavy", "slots": null, "memory": null, "workers": 1, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "small": {"kind": "async", "name": "small", "slots": 2, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "placing": {"kind": "async", "name": "placing", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "external": {"kind": "async", "name": "external", "slots": 30, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "sampling": {"kind": "async", "name": "sampling", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}}, "tasks": ["answer", "day", "export", "hasty", "hungry", "join", "locked", "part", "paused", "pay", "placed", "plain", "sampled", "split", "suspect", "tiny"], "machine": {"cpus": [2, "the machine"], "memory": [25273536512, "the machine"], "own_cpus": null, "own_memory": null}, "database": {"sessions": 8, "work_mem": 8388608, "operations": 2, "per_worker": true, "shared_buffers": 134217728}, "profiles": {"heavy": [null, 100000000], "small": [null, null], "placing": [null, null], "external": [0.8567611038554298, null], "sampling": [null, null]}, "measured_cores": null}, "tasks": {"day": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "pay": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "join": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "part": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "tiny": ["small", 5, [5.0, 4, 1800.0], null, null, null, false], "hasty": ["external", 3, [0.01, 4, 1800.0], null, null, null, false], "plain": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "split": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "answer": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "export": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "hungry": ["heavy", 5, [5.0, 4, 1800.0], null, 100000000, null, false], "locked": ["external", 5, [5.0, 4, 1800.0], null, null, null, true], "paused": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "placed": ["placing", 5, [5.0, 4, 1800.0], null, null, null, false], "sampled": ["sampling", 5, [5.0, 4, 1800.0], null, null, null, false], "suspect": ["external", 5, [5.0, 4, 1800.0], null, null, null, false]}, "draining": false, "hardware": "2 × AMD EPYC"}');
INSERT INTO lanes.splits VALUES
	(26, 1, 31),
	(27, 1, 34),
	(28, 1, 37);
INSERT INTO lanes.tasks VALUES
	('answer', 'external', '{}'),
	('day', 'external', '{}'),
	('export', 'external', '{}'),
	('hasty', 'external', '{}'),
	('hungry', 'heavy', '{}'),
	('join', 'external', '{}'),
	('locked', 'external', '{}'),
	('part', 'external', '{}'),
	('paused', 'external', '{}'),
	('pay', 'external', '{}'),
	('placed', 'placing', '{}'),
	('plain', 'external', '{}'),
	('sampled', 'sampling', '{}'),
	('split', 'external', '{}'),
	('suspect', 'external', '{}'),
	('tiny', 'small', '{}');
INSERT INTO lanes.timings VALUES
	('answer', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', 3, -53, 1, 3, 8.218200036935741e-05, 3.24180000461638e-05, 0, 0, 0.00011460000041552121),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -44, 1, 0, 0.0005267420000000245, 3.433099951688501e-05, 0.009778356999959215, 0, 0.010339429999476124),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'other', -10000, -44, 1, 0, 0.0005099070000000872, 3.342999972621996e-05, 0, 0, 0.0005433369997263071),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'other', -10000, -43, 1, 0, 0.0004824660000000147, 0.00013332799971377263, 0, 0, 0.0006157939997137873),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -42, 1, 0, 0.00046297699999997555, 0.0002789640003422189, 0, 0, 0.0007419410003421945),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -41, 1, 0, 0.0006229239999999692, 0.0002832609996215041, 0, 0, 0.0009061849996214733),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried-again', -10000, -43, 1, 0, 0.000460503000000001, 0.00015314800009424978, 0, 0, 0.0006136510000942508),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -54, 1, 0, 7.740499950159574e-05, 2.0340000446594786e-05, 0.012024081999697955, 0, 0.012121826999646146),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -52, 1, 0, 9.969799975806382e-05, 2.7920999855268747e-05, 0.009954799000297498, 0, 0.010082417999910831),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'other', -10000, -45, 1, 0, 0.0004331429999999692, 3.0515999251523596e-05, 0, 0, 0.0004636589992514928),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -41, 1, 0, 0.0005065220000000092, 0.0004114409996651691, 0, 0, 0.0009179629996651784),
	('export', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -15, 1, 0, 0.012150850999433582, 0.0703272529997313, 0, 0, 0.08247810399916489),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -54, 1, 0, 7.628300045325886e-05, 2.1070999537187163e-05, 0.0079710050003996, 0, 0.008068359000390046),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -42, 1, 0, 0.0003936149999999028, 0.000375156999901316, 0, 0, 0.0007687719999012188),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'snoozed', -10000, -52, 1, 0, 0.00011949700000002395, 2.2593999361220085e-05, 0, 18000, 0.00014209099936124403),
	('join', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -49, 1, 0, 0.00019014300050912425, 2.4384999051108025e-05, 0, 0, 0.00021452799956023227),
	('part', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -54, 4, 0, 0.00016106799921544734, 4.9064000450016465e-05, 0.03147817599892733, 0, 0.012447250999684911),
	('part', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'other', -10000, -46, 1, 0, 0.0003723130002981634, 8.782999429968186e-06, 0, 0, 0.0003810959997281316),
	('split', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -54, 1, 0, 5.1156000154151116e-05, 5.488000169862062e-06, 0.10656655599996157, 0, 0.10662320000028558),
	('split', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -51, 1, 0, 0.00014605699925596127, 2.2183000510267448e-05, 0.10656655599996157, 0, 0.1067347959997278),
	('split', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -49, 1, 0, 0.0001980139999999686, 2.7060000809431273e-05, 0.19508590700024797, 0, 0.19531098100105737),
	('day', '2026-12-31', '2 × AMD EPYC with slots = 30', true, 'done', -10000, -54, 1, 0, 2.343500000279164e-05, 1.037600031850161e-05, 0.011025984999832872, 0, 0.011059796000154165),
	('day', '2026-12-31', '2 × AMD EPYC with slots = 30', true, 'done', -10000, -52, 1, 0, 9.766499988472788e-05, 3.9087999539333396e-05, 0.011025984999832872, 0, 0.011162737999256933),
	('hungry', '2026-12-31', '2 × AMD EPYC with workers = 1', false, 'other', -10000, -9, 1, 0, 0, 0.23874082099973748, 0, 0, 0.23874082099973748);
INSERT INTO lanes.totals VALUES
	('attempts', 'answer', 'done', 1),
	('attempts', 'hasty', 'error', 4),
	('phase_seconds', 'answer', 'compute', 8.218200036935741e-05),
	('phase_seconds', 'answer', 'stalled', 0),
	('phase_seconds', 'answer', 'wait', 3.24180000461638e-05),
	('phase_seconds', 'answer', 'write', 0),
	('attempts', 'hasty', 'done', 3),
	('attempts', 'hasty', 'fail', 2),
	('phase_seconds', 'hasty', 'compute', 0.003675764999259701),
	('phase_seconds', 'hasty', 'stalled', 0),
	('phase_seconds', 'hasty', 'wait', 0.0009952389985682375),
	('phase_seconds', 'hasty', 'write', 0.03175723799995467),
	('attempts', 'export', 'error', 1),
	('attempts', 'plain', 'done', 1),
	('attempts', 'plain', 'error', 2),
	('attempts', 'plain', 'snooze', 1),
	('phase_seconds', 'export', 'compute', 0.012150850999433582),
	('phase_seconds', 'export', 'stalled', 0.1648253150005985),
	('phase_seconds', 'export', 'wait', 0.0703272529997313),
	('phase_seconds', 'export', 'write', 0),
	('phase_seconds', 'plain', 'compute', 0.0010959170004531948),
	('phase_seconds', 'plain', 'stalled', 0),
	('phase_seconds', 'plain', 'wait', 0.0008302629984648924),
	('phase_seconds', 'plain', 'write', 0.0079710050003996),
	('request_seconds', 'ledger', '', 0.061347202000433754),
	('requests', 'ledger', 'alive', 9),
	('attempts', 'join', 'done', 1),
	('attempts', 'part', 'done', 4),
	('attempts', 'part', 'fail', 1),
	('attempts', 'split', 'done', 3),
	('phase_seconds', 'join', 'compute', 0.00019014300050912425),
	('phase_seconds', 'join', 'stalled', 0),
	('phase_seconds', 'join', 'wait', 2.4384999051108025e-05),
	('phase_seconds', 'join', 'write', 0),
	('phase_seconds', 'part', 'compute', 0.0005333809995136107),
	('phase_seconds', 'part', 'stalled', 0),
	('phase_seconds', 'part', 'wait', 5.784699987998465e-05),
	('phase_seconds', 'part', 'write', 0.03147817599892733),
	('phase_seconds', 'split', 'compute', 0.000395226999410081),
	('phase_seconds', 'split', 'stalled', 0),
	('phase_seconds', 'split', 'wait', 5.473100148956078e-05),
	('phase_seconds', 'split', 'write', 0.4082190190001711),
	('attempts', 'day', 'done', 2),
	('phase_seconds', 'day', 'compute', 0.00012109999988751952),
	('phase_seconds', 'day', 'stalled', 0),
	('phase_seconds', 'day', 'wait', 4.9463999857835006e-05),
	('phase_seconds', 'day', 'write', 0.022051969999665744),
	('attempts', 'hungry', 'memory', 1),
	('phase_seconds', 'hungry', 'compute', 0),
	('phase_seconds', 'hungry', 'stalled', 0),
	('phase_seconds', 'hungry', 'wait', 0.23874082099973748),
	('phase_seconds', 'hungry', 'write', 0);
INSERT INTO public.effects VALUES
	(1, 1, 1),
	(8, 1, 1),
	(11, 1, 1),
	(11, 2, 2),
	(21, 1, 1),
	(29, 1, 1),
	(30, 1, 1),
	(32, 1, 1),
	(35, 1, 1),
	(38, 1, 1),
	(39, 1, 1);
SELECT pg_catalog.setval('lanes.backfills_id_seq', 4, true);
SELECT pg_catalog.setval('lanes.calls_place_seq', 6, true);
SELECT pg_catalog.setval('lanes.claim_tokens', 38, true);
SELECT pg_catalog.setval('lanes.job_ids', 75, true);
SELECT pg_catalog.setval('lanes.nodes_id_seq', 4, true);
SELECT pg_catalog.setval('lanes.waves', 5, true);
