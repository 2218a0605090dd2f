INSERT INTO lanes.attempts VALUES
	(3, 2, '2026-12-31 23:57:35.6118+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'lost', 'suspect', 'first', 'Node first died while it held this job.', NULL),
	(4, 3, '2026-12-31 23:57:35.644528+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, 'lost', 'pay', 'first', 'Node first died while it held this job.', NULL),
	(7, 5, '2026-12-31 23:57:47.158731+00', NULL, 1, 1, 0.001529063, 0.000136092, 9.8637e-05, 3.7455e-05, 0, 0, 0, false, 'done', 'answer', 'first', NULL, NULL),
	(8, 6, '2026-12-31 23:57:47.273212+00', NULL, 1, 1, 0.001010057, 0.001083268, 0.000811525, 0.000271743, 0, 0.10989889, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(8, 7, '2026-12-31 23:57:47.304379+00', NULL, 1, 2, 0.014666004, 0.000615865, 0.000580301, 3.5564e-05, 0, 0.021761307, 0, false, 'done', 'hasty', 'first', NULL, NULL),
	(9, 8, '2026-12-31 23:57:47.365903+00', NULL, 1, 1, 0.010257337, 0.000896591, 0.0005657, 0.000330891, 0, 0.006947985, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(9, 9, '2026-12-31 23:57:47.476658+00', NULL, 1, 2, 0.087930955, 0.000707019, 0.000608213, 9.8806e-05, 0, 0.004102091, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(9, 10, '2026-12-31 23:57:47.530144+00', NULL, 1, 3, 0.018042605, 0.000686619, 0.000546982, 0.000139637, 0, 0.01068926, 0, true, 'error', 'hasty', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(10, 11, '2026-12-31 23:57:47.560785+00', NULL, 1, 1, 0.004618261, 0.000617067, 0.000549686, 6.7381e-05, 0, 0.000702323, 0, true, 'fail', 'hasty', 'first', 'Fail: no', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 16, in act
    raise lanes.Fail("no")
lanes.model.errors.Fail: no
'),
	(10, 12, '2026-12-31 23:57:50.326158+00', NULL, 1, 2, 0.013710626, 0.000613701, 0.000583176, 3.0525e-05, 0, 0.003358487, 0, true, 'fail', 'hasty', 'first', 'Fail: no', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 16, in act
    raise lanes.Fail("no")
lanes.model.errors.Fail: no
'),
	(11, 13, '2026-12-31 23:57:50.646172+00', NULL, 1, 1, 0.001411733, 0.000111646, 8.5177e-05, 2.6469e-05, 0, 0.011677968, 0, false, 'done', 'hasty', 'first', NULL, NULL),
	(11, 14, '2026-12-31 23:57:50.67047+00', NULL, 2, 1, 0.004481316, 0.000105677, 8.5497e-05, 2.018e-05, 0, 0.007184577, 0, false, 'done', 'hasty', 'first', NULL, NULL),
	(13, 15, '2026-12-31 23:57:50.701385+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'cancelled', 'plain', 'first', 'Cancelled while it was running.', NULL),
	(14, 16, '2026-12-31 23:57:53.33117+00', NULL, 1, 1, 0.001372274, 0.000792156, 0.000542175, 0.000249981, 0, 0.002596485, 0, true, 'error', 'plain', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(16, 17, '2026-12-31 23:57:55.895998+00', NULL, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'cancelled', 'plain', 'first', 'Cancelled while it was running.', NULL),
	(18, 18, '2026-12-31 23:57:56.298089+00', NULL, 1, 1, 0.001626263, 0.000472862, 0.000342528, 0.000130334, 0, 0.000536606, 0, true, 'error', 'plain', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(19, 19, '2026-12-31 23:57:56.304409+00', NULL, 1, 1, 0.000871334, 5.8246e-05, 5.0225e-05, 8.021e-06, 0, 0.000903101, 0, false, 'snooze', 'plain', 'first', NULL, NULL),
	(21, 20, '2026-12-31 23:57:56.330209+00', NULL, 1, 1, 0.00068046, 7.8667e-05, 6.5637e-05, 1.3030001e-05, 0, 0.005424824, 0, false, 'done', 'plain', 'first', NULL, NULL),
	(25, 21, '2026-12-31 23:57:56.369099+00', NULL, 1, 1, 0.002075819, 0.054264687, 0.008480663, 0.021103768, 0.024680257, 0.000796332, 0, true, 'error', 'export', 'first', 'OSError: later', 'Traceback (most recent call last):
  File "/project/jobs.py", line 70, in export
    return await act(ctx, "error", 1)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 18, in act
    raise OSError("later")
OSError: later
'),
	(26, 22, '2026-12-31 23:57:56.448024+00', NULL, 1, 1, 0.001176398, 0.000211103, 0.00018855, 2.2553e-05, 0, 0.016615484, 0, false, 'done', 'split', 'first', NULL, NULL),
	(27, 23, '2026-12-31 23:57:56.450755+00', NULL, 1, 1, 0.002111443, 0.000139587, 0.000124274, 1.5313e-05, 0, 0.0042587724, 0, false, 'done', 'split', 'first', NULL, NULL),
	(28, 24, '2026-12-31 23:57:56.452613+00', NULL, 1, 1, 0.002458068, 0.000115502, 0.000100529, 1.4973e-05, 0, 0.0042587724, 0, false, 'done', 'split', 'first', NULL, NULL),
	(29, 25, '2026-12-31 23:57:56.470136+00', NULL, 1, 1, 0.016708467, 7.0344e-05, 5.2979e-05, 1.7365e-05, 0, 0.001588233, 0, false, 'done', 'part', 'first', NULL, NULL),
	(30, 25, '2026-12-31 23:57:56.470246+00', NULL, 1, 1, 0.01681804, 1.4582e-05, 1.0215e-05, 4.3670007e-06, 0, 0.001588233, 1, false, 'done', 'part', 'first', NULL, NULL),
	(32, 26, '2026-12-31 23:57:56.476357+00', NULL, 1, 1, 0.00645632, 6.4836e-05, 4.7681e-05, 1.7155e-05, 0, 0.00028523366, 1, false, 'done', 'part', 'first', NULL, NULL),
	(33, 26, '2026-12-31 23:57:56.476446+00', NULL, 1, 1, 0.006545693, 0.000361847, 0.000354347, 7.5e-06, 0, 0.00015999767, 0, true, 'fail', 'part', 'first', 'Fail: no', 'Traceback (most recent call last):
  File "/project/jobs.py", line 26, in task
    return await act(ctx, how, version)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/project/jobs.py", line 16, in act
    raise lanes.Fail("no")
lanes.model.errors.Fail: no
'),
	(35, 26, '2026-12-31 23:57:56.476828+00', NULL, 1, 1, 0.004111788, 2.3925999e-05, 1.8627e-05, 5.299e-06, 0, 0.00028523366, 2, false, 'done', 'part', 'first', NULL, NULL),
	(31, 27, '2026-12-31 23:57:56.497708+00', NULL, 1, 1, 0.008728248, 0.000248779, 0.000227608, 2.1171001e-05, 0, 0.00016518867, 2, false, 'done', 'join', 'first', NULL, NULL),
	(38, 28, '2026-12-31 23:57:57.528964+00', NULL, 1, 1, 0.015969692, 0.000117575, 6.4175e-05, 5.34e-05, 0, 0.0036535244, 2, false, 'done', 'day', 'first', NULL, NULL),
	(39, 28, '2026-12-31 23:57:57.529133+00', NULL, 1, 1, 0.016139034, 1.9138e-05, 1.321e-05, 5.928e-06, 0, 0.0036535244, 0, false, 'done', 'day', 'first', NULL, NULL),
	(60, 35, '2026-12-31 23:58:03.161685+00', 141381632, 1, 1, 0.001952815, 0.2749396, 0, 0.2749396, 0, 0.00061296, 0, false, 'memory', 'hungry', 'first', 'It was killed for taking more than its 100 MB of memory.', NULL);
INSERT INTO lanes.backfill_shares VALUES
	(2, 40),
	(3, 44),
	(3, 45),
	(4, 49);
INSERT INTO lanes.backfills OVERRIDING SYSTEM VALUE VALUES
	(1, 'day', 'select generate_series(1, 2) as n, ''work'' as how, 1 as version', '63658a01f05e5214bd03148d34cac7b71bff26e1fa13ea085d0609d7d40e5199', 'cea6dd4b34e41dea4546370908eafa77055d5608c1d935fad9bb586cf224f23b', 2, 2, 2, 0, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:57:57.48361+00', true, false),
	(2, 'day', 'select generate_series(2, 6) as n, ''work'' as how, 1 as version', '2b021b73f28a9ef463da8cfdb7732b7445f7e509a23ebc8058bde9f02cb5703e', '60252942961d41c3ce2e230696ae68a2d93d23a71cfcba4ce35d7b651033169c', 5, 5, 3, 2, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:57:59.658731+00', true, false),
	(3, 'day', 'select generate_series(5, 8) as n, ''work'' as how, 1 as version', 'd41462eede83bf5bba35f94d91bfb79c029674e90582b5899657c23bdf1dd5b2', '1216b120346dab8b0f600e99e76fb5f77f3d4cfc68191326904c5ebf11954abd', 4, 4, 2, 2, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:58:00.233002+00', true, false),
	(4, 'day', 'select generate_series(8, 9) as n, ''work'' as how, 1 as version', 'f96a3234d5cebdca44c0a9aaaac9f5b502ffbabd10523a1ebc8f6fb09357efdc', 'c74b0ceba5a98a2344802220cf7d563a00ef8e00431702d8183dfb3dc2664616', 2, 2, 1, 1, 0, 0, 0, '2026-12-31', NULL, '2026-12-31 23:58:01.873502+00', true, true);
INSERT INTO lanes.calls OVERRIDING SYSTEM VALUE VALUES
	(25, 1, '76b481ead1cd8e1789acb0383ef352e9', '76b481ead1cd8e1789acb0383ef352e9', 'ac8d8342bbb2362d13f0a559a3621bb4', 'ac8d8342bbb2362d13f0a559a3621bb4'),
	(25, 2, '76b481ead1cd8e1789acb0383ef352e9', '22a7a4745e137e5d596cd1839034d1a7', 'c100f95c1913f9c72fc1f4ef0847e1e7', 'c100f95c1913f9c72fc1f4ef0847e1e7'),
	(25, 4, '76b481ead1cd8e1789acb0383ef352e9', '3e531482761990b3c88cade4ab62cf3e', 'c100f95c1913f9c72fc1f4ef0847e1e7', 'c100f95c1913f9c72fc1f4ef0847e1e7'),
	(25, 5, 'a5b8f1259df4f63c1c2bc9b7ccd512f3', 'a5b8f1259df4f63c1c2bc9b7ccd512f3', 'ba2df4903a2c14e86dc3bcca58911b44', 'ba2df4903a2c14e86dc3bcca58911b44'),
	(25, 6, 'f908cc5999b4c12c12f220e581d5d916', 'f908cc5999b4c12c12f220e581d5d916', 'ba2df4903a2c14e86dc3bcca58911b44', 'ba2df4903a2c14e86dc3bcca58911b44');
INSERT INTO lanes.durations VALUES
	('answer', 3, 1, 3, 0.00013609199959319085),
	('hasty', -10000, 3, NULL, 0.0002777293332959137),
	('join', -10000, 1, NULL, 0.00024877900068531744),
	('part', -10000, 4, NULL, 4.34220000897767e-05),
	('plain', -10000, 2, NULL, 0.00027661050035021617),
	('split', -10000, 3, NULL, 0.0001553973334011971),
	('day', -10000, 2, NULL, 6.8356500378286e-05);
INSERT INTO lanes.footprints VALUES
	('plain', -10000, 1, 0.0004296280000000152, 0.000474553999993077, 0),
	('answer', 3, 1, 9.863700051937485e-05, 0.00013609199959319085, 0),
	('hasty', -10000, 1, 0.0005803009998999187, 0.0006158649994176812, 0),
	('join', -10000, 1, 0.00022760799999987924, 0.00024877900068531744, 0),
	('part', -10000, 2, 3.159700008836808e-05, 4.246300022714422e-05, 0),
	('split', -10000, 1, 0.00018854999962059082, 0.00021110299985593883, 0),
	('day', -10000, 2, 3.869250031129923e-05, 6.8356500378286e-05, 0);
INSERT INTO lanes.forecast_turn VALUES
	('2026-12-31 23:59:48.275378+00', '2026-12-31 23:59:29.804041+00', 0, 3, '2026-12-31 23:57:48.249418+00', '2026-12-31 23:57:50.179335+00');
INSERT INTO lanes.forecasts VALUES
	('2026-12-31', '2026-12-31 23:57:48.275378+00', '2026-12-31 23:57:48.275378+00', '2026-12-31 23:57:48.275378+00', '2026-12-31 23:57:48.275378+00', '2027-01-01 07:00:00+00', 'unknown', 'lane:external', '1 job of suspect cannot start while paused. `lanes resume` ends that', '{}', '{"2 jobs of sampled cannot be forecast: the task has no timings yet. `lanes measure` takes some.","1 job of suspect cannot start while paused. `lanes resume` ends that."}');
INSERT INTO lanes.gauges VALUES
	('first', '2026-12-31', 3, 10, '2026-12-31 23:58:03.739171+00', '{"cores": {"used": 0.2, "budget": 1.5}, "lanes": {"heavy": {"own": 1, "granted": 1, "running": 1, "is_async": false}, "small": {"own": 2, "granted": 2, "running": 0, "is_async": true}, "placing": {"own": 1, "granted": 1, "running": 0, "is_async": true}, "external": {"own": 30, "granted": 30, "running": 5, "is_async": true}, "sampling": {"own": 1, "granted": 1, "running": 1, "is_async": true}}, "memory": {"used": 15000000, "budget": 21741424230}, "partners": {"ledger": {"p95": 0.006977488999837078, "in_use": 0, "median": 0.0011197729991181404, "breaker": "closed", "permits": 4}}, "underway": [[60, 36, 0, 0.007091518999914115], [36, 26, 3, 7.25856765700064], [53, 29, 0, 0.7288005580003301], [54, 30, 2, 0.7014994239998487], [56, 31, 1, 0.6716352749999714], [57, 32, 4, 0.6339291829999638], [5, 4, 0, 20.349706818999948]]}');
INSERT INTO lanes.habits VALUES
	('export', '2026-12-31', 'requests', 'ledger', -43, 1, 0.0006611720000364585),
	('export', '2026-12-31', 'requests', 'ledger', -42, 1, 0.0007385159997284063),
	('export', '2026-12-31', 'requests', 'ledger', -40, 3, 0.0032591489998594625),
	('export', '2026-12-31', 'requests', 'ledger', -37, 1, 0.0017156769999928656),
	('export', '2026-12-31', 'requests', 'ledger', -35, 1, 0.0026661390002118424),
	('export', '2026-12-31', 'requests', 'ledger', -33, 1, 0.003629679000368924),
	('export', '2026-12-31', 'requests', 'ledger', -29, 1, 0.007014664000053017),
	('split', '2026-12-31', 'follow-up', 'part', -10000, 6, 0),
	('split', '2026-12-31', 'join', 'join', -10000, 3, 0);
INSERT INTO lanes.jobs VALUES
	(3, '2026-12-31 23:57:35.589564+00', '2026-12-31 23:57:35.589564+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 0, 61, 0, false, true, false, true, false, false, 'suspect', '1', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:57:35.59044+00', 1, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, 'Node first died while it held this job.'),
	(4, '2026-12-31 23:57:35.605171+00', '2026-12-31 23:57:35.605171+00', 0, DEFAULT, DEFAULT, 'uncertain', 0, 1, 1, 1, 61, 0, false, true, false, true, false, false, 'pay', '1', '', '', '2026-12-31 23:57:41.681999+00', NULL, NULL, NULL, '2026-12-31 23:57:35.623184+00', 1, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, 'Node first died while it held this job.'),
	(2, '2026-12-31 23:57:33.006901+00', '2999-01-01 00:00:00+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'plain', '2', '', '', '2026-11-21 23:57:34.938437+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '\x6e9979342931239bde392a0af165ede0acc2dfff0723bac5442106f32adcaad8', NULL, NULL),
	(1, '2026-12-31 23:57:32.685398+00', '2026-12-31 23:57:32.685398+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'plain', '1', '', '', '2026-11-21 23:57:32.974049+00', NULL, NULL, NULL, '2026-12-31 23:57:32.882427+00', 1, NULL, NULL, NULL, '\x9fed06de059937712058f6d87950a0d726da3458523fb197e1a8fe39e9828ef8', NULL, NULL),
	(5, '2026-12-31 23:57:43.361266+00', '2026-12-31 23:57:43.361266+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'sampled', '1', '', '', NULL, NULL, NULL, 4, '2026-12-31 23:57:43.372275+00', 3, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(6, '2026-12-31 23:57:43.403017+00', '2026-12-31 23:57:43.403017+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'sampled', '2', 'measure', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(7, '2026-12-31 23:57:47.051758+00', '2026-12-31 23:57:47.051758+00', 0, DEFAULT, DEFAULT, 'done', 5, 1, 1, 0, 25, 0, true, true, false, false, false, false, 'answer', '1', '', '', '2026-12-31 23:57:47.221245+00', 3, NULL, NULL, '2026-12-31 23:57:47.052935+00', 3, NULL, NULL, '{"n": 1}', NULL, '{"n": 1, "text": "é"}', NULL),
	(8, '2026-12-31 23:57:47.26734+00', '2026-12-31 23:57:47.282412+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 2, 1, 65, 0, false, true, false, false, false, false, 'hasty', '1', '', '', '2026-12-31 23:57:47.332002+00', NULL, NULL, NULL, '2026-12-31 23:57:47.296644+00', 3, '2026-12-31', NULL, '{"n": 1, "how": "flaky", "version": 1}', NULL, NULL, NULL),
	(9, '2026-12-31 23:57:47.347759+00', '2026-12-31 23:57:47.511191+00', 0, DEFAULT, DEFAULT, 'failed', 0, 1, 3, 3, 65, 0, false, true, false, false, false, false, 'hasty', '2', '', '', '2026-12-31 23:57:47.531038+00', NULL, NULL, NULL, '2026-12-31 23:57:47.529034+00', 3, '2026-12-31', NULL, '{"n": 2, "how": "error", "version": 1}', NULL, NULL, 'OSError: later'),
	(10, '2026-12-31 23:57:47.549044+00', '2026-12-31 23:57:50.307734+00', 0, DEFAULT, DEFAULT, 'failed', 0, 1, 2, 1, 61, 0, false, true, false, false, false, false, 'hasty', '3', '', '', '2026-12-31 23:57:50.327191+00', NULL, NULL, NULL, '2026-12-31 23:57:50.321198+00', 3, '2026-12-31', NULL, '{"n": 3, "how": "fail", "version": 1}', NULL, NULL, 'Fail: no'),
	(11, '2026-12-31 23:57:50.665224+00', '2026-12-31 23:57:50.665224+00', 1, DEFAULT, DEFAULT, 'done', 0, 2, 1, 0, 61, 0, false, true, false, false, false, false, 'hasty', '4', '', '', '2026-12-31 23:57:50.677375+00', NULL, NULL, NULL, '2026-12-31 23:57:50.669439+00', 3, NULL, NULL, '{"n": 4, "how": "work", "version": 2}', NULL, NULL, NULL),
	(13, '2026-12-31 23:57:50.693141+00', '2026-12-31 23:57:50.693141+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'plain', '3', '', '', '2026-12-31 23:57:52.618346+00', NULL, NULL, NULL, '2026-12-31 23:57:50.695609+00', 3, NULL, NULL, '{"n": 3, "how": "hang", "version": 1}', NULL, NULL, 'Cancelled while it was running.'),
	(14, '2026-12-31 23:57:53.326362+00', '2027-01-01 04:52:49.340986+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 1, 1, 65, 0, false, false, false, false, false, false, 'plain', '4', '', '', '2026-12-31 23:57:54.864032+00', NULL, NULL, NULL, '2026-12-31 23:57:53.327503+00', 3, '2026-12-31', NULL, '{"n": 4, "how": "error", "version": 1}', NULL, NULL, 'OSError: later'),
	(15, '2026-12-31 23:57:55.245255+00', '2026-12-31 23:57:55.245255+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'paused', '1', '', '', '2026-12-31 23:57:55.840334+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 1, "how": "work", "version": 1}', NULL, NULL, NULL),
	(24, '2026-12-31 23:57:56.364008+00', '2026-12-31 23:57:56.364008+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'paused', '3', 'node:first', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "work", "version": 1}', NULL, NULL, NULL),
	(16, '2026-12-31 23:57:55.896561+00', '2026-12-31 23:57:55.896561+00', 2, DEFAULT, DEFAULT, 'cancelled', 0, 2, 0, 0, 61, 0, false, true, false, false, false, false, 'plain', '5', '', '', '2026-12-31 23:57:56.221672+00', NULL, NULL, NULL, '2026-12-31 23:57:55.894494+00', 3, NULL, NULL, '{"n": 5, "how": "work", "version": 2}', NULL, NULL, 'Cancelled while it was running.'),
	(18, '2026-12-31 23:57:56.295913+00', '2027-01-01 04:15:32.167106+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 1, 65, 0, false, false, false, false, false, false, 'plain', '6', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:57:56.297409+00', 3, '2026-12-31', NULL, '{"n": 6, "how": "error", "version": 1}', NULL, NULL, 'OSError: later'),
	(19, '2026-12-31 23:57:56.300746+00', '2027-01-01 04:57:56.30465+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 0, 65, 0, false, false, false, false, false, false, 'plain', '7', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:57:56.301527+00', 3, '2026-12-31', NULL, '{"n": 7, "how": "snooze", "version": 1}', NULL, NULL, NULL),
	(20, '2026-12-31 23:57:56.327538+00', '2027-01-01 04:57:56.324724+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'plain', '8', '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 8, "how": "work", "version": 1}', NULL, NULL, NULL),
	(21, '2026-12-31 23:57:56.355859+00', '2027-01-01 04:57:56.353664+00', 3, DEFAULT, DEFAULT, 'waiting', 0, 2, 0, 0, 61, 0, false, false, false, false, false, false, 'plain', '9', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:57:56.329488+00', 3, NULL, NULL, '{"n": 9, "how": "work", "version": 2}', NULL, NULL, NULL),
	(23, '2026-12-31 23:57:56.359727+00', '2026-12-31 23:57:56.359727+00', 0, DEFAULT, DEFAULT, 'waiting', -3, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'paused', '2', '', '', NULL, NULL, 2.5, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(25, '2026-12-31 23:57:56.364529+00', '2027-01-01 04:04:55.23779+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 1, 1, 5, 0, false, false, false, false, false, false, 'export', 'k', '', '', NULL, NULL, NULL, NULL, '2026-12-31 23:57:56.36643+00', 3, '2026-12-31', NULL, '{}', NULL, NULL, 'OSError: later'),
	(26, '2026-12-31 23:57:56.445863+00', '2026-12-31 23:57:56.445863+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'split', '10', '', '', '2026-12-31 23:57:56.463993+00', NULL, NULL, NULL, '2026-12-31 23:57:56.446812+00', 3, NULL, NULL, '{"n": 10, "how": "work"}', NULL, NULL, NULL),
	(34, '2026-12-31 23:57:56.470414+00', '2026-12-31 23:57:56.470414+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 25, 0, false, false, false, false, true, true, 'join', '20', '', '', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31', NULL, '{"n": 20}', NULL, NULL, NULL),
	(37, '2026-12-31 23:57:56.472561+00', '2026-12-31 23:57:56.472561+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 25, 0, false, false, false, false, true, true, 'join', '30', '', '', NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-31', NULL, '{"n": 30}', NULL, NULL, NULL),
	(36, '2026-12-31 23:57:56.472214+00', '2026-12-31 23:57:56.472214+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '31', '', '', NULL, NULL, NULL, 26, '2026-12-31 23:57:56.475559+00', 3, '2026-12-31', NULL, '{"n": 31, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(29, '2026-12-31 23:57:56.452878+00', '2026-12-31 23:57:56.452878+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '10', '', '', '2026-12-31 23:57:56.477528+00', NULL, NULL, NULL, '2026-12-31 23:57:56.469386+00', 3, '2026-12-31', NULL, '{"n": 10, "how": "work", "version": 1}', NULL, NULL, NULL),
	(30, '2026-12-31 23:57:56.452878+00', '2026-12-31 23:57:56.452878+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '11', '', '', '2026-12-31 23:57:56.477528+00', NULL, NULL, NULL, '2026-12-31 23:57:56.469386+00', 3, '2026-12-31', NULL, '{"n": 11, "how": "work", "version": 1}', NULL, NULL, NULL),
	(32, '2026-12-31 23:57:56.469399+00', '2026-12-31 23:57:56.469399+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '20', '', '', '2026-12-31 23:57:56.478623+00', NULL, NULL, NULL, '2026-12-31 23:57:56.475559+00', 3, '2026-12-31', NULL, '{"n": 20, "how": "work", "version": 1}', NULL, NULL, NULL),
	(33, '2026-12-31 23:57:56.469399+00', '2026-12-31 23:57:56.469399+00', 0, DEFAULT, DEFAULT, 'failed', 0, 1, 1, 1, 61, 0, false, true, false, false, false, false, 'part', '21', '', '', '2026-12-31 23:57:56.478623+00', NULL, NULL, NULL, '2026-12-31 23:57:56.475559+00', 3, '2026-12-31', NULL, '{"n": 21, "how": "fail", "version": 1}', NULL, NULL, 'Fail: no'),
	(35, '2026-12-31 23:57:56.472214+00', '2026-12-31 23:57:56.472214+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'part', '30', '', '', '2026-12-31 23:57:56.478623+00', NULL, NULL, NULL, '2026-12-31 23:57:56.475559+00', 3, '2026-12-31', NULL, '{"n": 30, "how": "work", "version": 1}', NULL, NULL, NULL),
	(31, '2026-12-31 23:57:56.455845+00', '2026-12-31 23:57:56.487773+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 225, 0, false, true, false, false, true, false, 'join', '10', '', '', '2026-12-31 23:57:56.498242+00', NULL, NULL, NULL, '2026-12-31 23:57:56.492785+00', 3, '2026-12-31', NULL, '{"n": 10}', NULL, '["done", "done"]', NULL),
	(40, '2026-12-31 23:57:58.902423+00', '2026-12-31 23:57:58.902423+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '3', '', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "work", "version": 1}', NULL, NULL, NULL),
	(53, '2026-12-31 23:58:03.00207+00', '2026-12-31 23:58:03.00207+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'plain', '10', '', '', NULL, NULL, NULL, 29, '2026-12-31 23:58:03.005398+00', 3, NULL, NULL, '{"n": 10, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(54, '2026-12-31 23:58:03.054468+00', '2026-12-31 23:58:03.054468+00', 4, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, true, false, false, false, 'plain', '11', '', '', NULL, NULL, NULL, 30, '2026-12-31 23:58:03.032248+00', 3, NULL, NULL, '{"n": 11, "how": "work", "version": 2}', NULL, NULL, NULL),
	(27, '2026-12-31 23:57:56.447035+00', '2026-12-31 23:57:56.447035+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'split', '20', '', '', '2026-12-31 23:57:56.473792+00', NULL, NULL, NULL, '2026-12-31 23:57:56.44874+00', 3, NULL, NULL, '{"n": 20, "how": "fail"}', NULL, NULL, NULL),
	(28, '2026-12-31 23:57:56.449385+00', '2026-12-31 23:57:56.449385+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'split', '30', '', '', '2026-12-31 23:57:56.473792+00', NULL, NULL, NULL, '2026-12-31 23:57:56.450982+00', 3, NULL, NULL, '{"n": 30, "how": "hang"}', NULL, NULL, NULL),
	(38, '2026-12-31 23:57:57.510704+00', '2026-12-31 23:57:57.510704+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'day', '1', 'backfill:1', '', '2026-12-31 23:57:57.536705+00', NULL, NULL, NULL, '2026-12-31 23:57:57.526356+00', 3, NULL, NULL, '{"n": 1, "how": "work", "version": 1}', NULL, NULL, NULL),
	(39, '2026-12-31 23:57:57.510704+00', '2026-12-31 23:57:57.510704+00', 0, DEFAULT, DEFAULT, 'done', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'day', '2', 'backfill:1', '', '2026-12-31 23:57:57.536705+00', NULL, NULL, NULL, '2026-12-31 23:57:57.526356+00', 3, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(43, '2026-12-31 23:57:59.66515+00', '2026-12-31 23:57:59.66515+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '4', 'backfill:2', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 4, "how": "work", "version": 1}', NULL, NULL, NULL),
	(44, '2026-12-31 23:57:59.66515+00', '2026-12-31 23:57:59.66515+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '5', 'backfill:2', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 5, "how": "work", "version": 1}', NULL, NULL, NULL),
	(45, '2026-12-31 23:57:59.66515+00', '2026-12-31 23:57:59.66515+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '6', 'backfill:2', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 6, "how": "work", "version": 1}', NULL, NULL, NULL),
	(49, '2026-12-31 23:58:00.237893+00', '2026-12-31 23:58:00.237893+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '8', 'backfill:3', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 8, "how": "work", "version": 1}', NULL, NULL, NULL),
	(48, '2026-12-31 23:58:00.237893+00', '2026-12-31 23:58:00.237893+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '7', 'shared:3', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 7, "how": "work", "version": 1}', NULL, NULL, NULL),
	(52, '2026-12-31 23:58:01.914446+00', '2026-12-31 23:58:01.914446+00', 0, DEFAULT, DEFAULT, 'cancelled', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'day', '9', 'backfill:4', '', '2026-12-31 23:58:02.910791+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 9, "how": "work", "version": 1}', NULL, NULL, NULL),
	(56, '2026-12-31 23:58:03.058684+00', '2026-12-31 23:58:03.058684+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'pay', '2', '', '', NULL, NULL, NULL, 31, '2026-12-31 23:58:03.062181+00', 3, NULL, 'uncertain', '{"n": 2, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(57, '2026-12-31 23:58:03.086338+00', '2026-12-31 23:58:03.086338+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'locked', '1', '', '', NULL, NULL, NULL, 32, '2026-12-31 23:58:03.093661+00', 3, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(58, '2026-12-31 23:58:03.113981+00', '2026-12-31 23:58:03.113981+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'locked', '2', '', '0', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 2, "how": "work", "version": 1}', NULL, NULL, NULL),
	(59, '2026-12-31 23:58:03.139741+00', '2026-12-31 23:58:03.139741+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, false, false, false, false, false, 'locked', '3', '', '0', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"n": 3, "how": "work", "version": 1}', NULL, NULL, NULL),
	(60, '2026-12-31 23:58:03.143523+00', '2026-12-31 23:58:03.143523+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 2, 0, 25, 0, false, true, false, false, false, false, 'hungry', '1', '', '', NULL, NULL, NULL, 36, '2026-12-31 23:58:03.727005+00', 3, '2026-12-31', NULL, '{"n": 1}', NULL, NULL, 'It was killed for taking more than its 100 MB of memory.'),
	(61, '2026-12-31 23:58:05.108042+00', '2026-12-31 23:58:05.108042+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '0', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.116921+00', NULL, NULL, NULL, '{"n": 0, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(62, '2026-12-31 23:58:05.109808+00', '2026-12-31 23:58:05.109808+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '1', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.116921+00', NULL, NULL, NULL, '{"n": 1, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(64, '2026-12-31 23:58:05.11305+00', '2026-12-31 23:58:05.11305+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '3', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.127124+00', NULL, NULL, NULL, '{"n": 3, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(65, '2026-12-31 23:58:05.117142+00', '2026-12-31 23:58:05.117142+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '4', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.127124+00', NULL, NULL, NULL, '{"n": 4, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(66, '2026-12-31 23:58:05.118192+00', '2026-12-31 23:58:05.118192+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '5', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.127124+00', NULL, NULL, NULL, '{"n": 5, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(67, '2026-12-31 23:58:05.120577+00', '2026-12-31 23:58:05.120577+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '6', 'near:second', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.127124+00', NULL, NULL, NULL, '{"n": 6, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(68, '2026-12-31 23:58:05.122736+00', '2026-12-31 23:58:05.122736+00', 0, DEFAULT, DEFAULT, 'waiting', 0, 1, 0, 0, 61, 0, false, true, false, false, false, false, 'placed', '7', 'near:first', '', NULL, NULL, NULL, NULL, '2026-12-31 23:58:05.127124+00', NULL, NULL, NULL, '{"n": 7, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(70, '2026-12-31 23:58:05.12472+00', '2026-12-31 23:58:05.12472+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'tiny', '1', '', '', NULL, NULL, 1e-05, 37, '2026-12-31 23:58:05.135374+00', 3, NULL, NULL, '{"n": 1, "how": "hang"}', NULL, NULL, NULL),
	(71, '2026-12-31 23:58:05.12472+00', '2026-12-31 23:58:05.12472+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'tiny', '2', '', '', NULL, NULL, 1e-05, 37, '2026-12-31 23:58:05.135374+00', 3, NULL, NULL, '{"n": 2, "how": "hang"}', NULL, NULL, NULL),
	(72, '2026-12-31 23:58:05.12472+00', '2026-12-31 23:58:05.12472+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'tiny', '3', '', '', NULL, NULL, 1e-05, 37, '2026-12-31 23:58:05.135374+00', 3, NULL, NULL, '{"n": 3, "how": "hang"}', NULL, NULL, NULL),
	(73, '2026-12-31 23:58:05.12472+00', '2026-12-31 23:58:05.12472+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'tiny', '4', '', '', NULL, NULL, 1e-05, 37, '2026-12-31 23:58:05.135374+00', 3, NULL, NULL, '{"n": 4, "how": "hang"}', NULL, NULL, NULL),
	(74, '2026-12-31 23:58:05.12472+00', '2026-12-31 23:58:05.12472+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 37, 0, false, true, false, false, false, false, 'tiny', '5', '', '', NULL, NULL, 1e-05, 37, '2026-12-31 23:58:05.135374+00', 3, NULL, NULL, '{"n": 5, "how": "hang"}', NULL, NULL, NULL),
	(63, '2026-12-31 23:58:05.111745+00', '2026-12-31 23:58:05.111745+00', 0, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, false, false, false, false, 'placed', '2', 'near:first', '', NULL, NULL, NULL, 38, '2026-12-31 23:58:05.152868+00', 3, NULL, NULL, '{"n": 2, "how": "hang", "version": 1}', NULL, NULL, NULL),
	(69, '2026-12-31 23:58:05.232359+00', '2026-12-31 23:58:05.232359+00', 5, DEFAULT, DEFAULT, 'running', 0, 1, 1, 0, 61, 0, false, true, true, false, false, false, 'tiny', '0', '', '', NULL, NULL, NULL, 37, '2026-12-31 23:58:05.135374+00', 3, NULL, NULL, '{"n": 0, "how": "work", "version": 2}', NULL, NULL, NULL);
INSERT INTO lanes.joins VALUES
	(31, false, 1),
	(34, false, 2),
	(37, false, 2);
INSERT INTO lanes.locks VALUES
	('0', 57, 32, 3, 'locked');
INSERT INTO lanes.migrations VALUES
	(1, '2026-12-31 23:57:24.87261+00');
INSERT INTO lanes.nodes OVERRIDING SYSTEM VALUE VALUES
	(1, 'first', 'host', 10329, '0.1.0', '{plain,hasty,pay,suspect,paused,day,locked,placed,sampled,tiny,part,answer,split,join,hungry,export}', '00:00:02', '2026-12-31 23:57:31.718602+00', '2026-12-31 23:57:35.561772+00', '2026-12-31 23:57:41.658341+00', '{}', false, '{"cpus": 1.5, "memory": 21741424230, "places": {"heavy": 1, "small": 2, "placing": 1, "external": 30, "sampling": 1}, "free_cpus": 0.0, "free_memory": 21741424230}'),
	(3, 'first', 'host', 11024, '0.1.0', '{plain,hasty,pay,suspect,paused,day,locked,placed,sampled,tiny,part,answer,split,join,hungry,export}', '00:00:02', '2026-12-31 23:57:41.714028+00', '2026-12-31 23:58:05.062034+00', NULL, '{}', false, '{"cpus": 1.5, "memory": 21741424230, "places": {"heavy": 1, "small": 2, "placing": 1, "external": 30, "sampling": 1}, "free_cpus": 0.0, "free_memory": 21641424230}'),
	(4, 'second', 'host', 12274, '0.1.0', '{plain,hasty,pay,suspect,paused,day,locked,placed,sampled,tiny,part,answer,split,join,hungry,export}', '00:00:02', '2026-12-31 23:58:04.776856+00', '2026-12-31 23:58:05.17078+00', NULL, '{}', false, '{"cpus": 1.5, "memory": 21741424230, "places": {"heavy": 1, "small": 2, "placing": 1, "external": 30, "sampling": 1}, "free_cpus": 0.05, "free_memory": 21741424230}');
INSERT INTO lanes.parts VALUES
	(31, 1, 29),
	(31, 2, 30),
	(34, 1, 32),
	(34, 2, 33),
	(37, 1, 35),
	(37, 2, 36);
INSERT INTO lanes.pauses VALUES
	('task', 'paused', '2026-12-31 23:57:37.428853+00'),
	('task', 'suspect', '2026-12-31 23:57:37.428853+00'),
	('task', 'day', '2026-12-31 23:57:58.615408+00');
INSERT INTO lanes.permits VALUES
	('ledger', 3, 3, 0, 0, 4, '2026-12-31 23:57:57.909666+00', '00:00:30', '00:00:00.006977');
INSERT INTO lanes.queue VALUES
	('b7835039-0d79-4a75-9747-dfedc547c43f');
INSERT INTO lanes.recent_timings VALUES
	('answer', '2026-12-31 23:57:48.153186+00', '{3,9.863700051937485e-05,3.7454999073816e-05}'),
	('hasty', '2026-12-31 23:57:51.208219+00', '{-1,8.549700032745022e-05,2.0179999410174787e-05,-1,8.517700007359963e-05,2.6469000658835284e-05,-1,0.0005803009998999187,3.556399951776257e-05}'),
	('join', '2026-12-31 23:57:57.273731+00', '{-1,0.00022760799999987924,2.11710006854382e-05}'),
	('part', '2026-12-31 23:57:57.273731+00', '{-1,1.862699991761474e-05,5.298999894876033e-06,-1,4.7681000069133006e-05,1.715500002319459e-05,-1,1.0214999747404363e-05,4.3670006562024355e-06,-1,5.297900042933179e-05,1.7364999621349853e-05}'),
	('plain', '2026-12-31 23:57:57.273731+00', '{-1,6.563699935213663e-05,1.3030001355218701e-05,-1,0.0004296280000000152,4.4925999993061794e-05}'),
	('split', '2026-12-31 23:57:57.273731+00', '{-1,0.00010052899961010553,1.4973000361351296e-05,-1,0.00012427399997250177,1.5313000403693877e-05,-1,0.00018854999962059082,2.255300023534801e-05}'),
	('day', '2026-12-31 23:57:58.295054+00', '{-1,1.3210000361141283e-05,5.928000064159278e-06,-1,6.417500026145717e-05,5.340000006981427e-05}');
INSERT INTO lanes.setups VALUES
	('first', '2026-12-31 23:57:41.939781+00', '{"down": {}, "site": {"name": "first", "node": {"cpus": null, "name": "first", "poll": 1.0, "tags": [], "grace": 60.0, "lease": 2.0, "memory": null, "reserve_cpus": null, "placement_wait": 3600.0, "reserve_memory": null}, "lanes": {"heavy": {"kind": "process", "name": "heavy", "slots": null, "memory": null, "workers": 1, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "small": {"kind": "async", "name": "small", "slots": 2, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "placing": {"kind": "async", "name": "placing", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "external": {"kind": "async", "name": "external", "slots": 30, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "sampling": {"kind": "async", "name": "sampling", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}}, "tasks": ["answer", "day", "export", "hasty", "hungry", "join", "locked", "part", "paused", "pay", "placed", "plain", "sampled", "split", "suspect", "tiny"], "machine": {"cpus": [2, "the machine"], "memory": [25273536512, "the machine"], "own_cpus": null, "own_memory": null}, "database": {"sessions": 8, "work_mem": 8388608, "operations": 2, "per_worker": true, "shared_buffers": 134217728}, "profiles": {"heavy": [null, 100000000], "small": [null, null], "placing": [null, null], "external": [0.90533005728807, null], "sampling": [null, null]}, "measured_cores": null}, "tasks": {"day": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "pay": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "join": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "part": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "tiny": ["small", 5, [5.0, 4, 1800.0], null, null, null, false], "hasty": ["external", 3, [0.01, 4, 1800.0], null, null, null, false], "plain": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "split": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "answer": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "export": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "hungry": ["heavy", 5, [5.0, 4, 1800.0], null, 100000000, null, false], "locked": ["external", 5, [5.0, 4, 1800.0], null, null, null, true], "paused": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "placed": ["placing", 5, [5.0, 4, 1800.0], null, null, null, false], "sampled": ["sampling", 5, [5.0, 4, 1800.0], null, null, null, false], "suspect": ["external", 5, [5.0, 4, 1800.0], null, null, null, false]}, "draining": false, "hardware": "2 × AMD EPYC"}'),
	('second', '2026-12-31 23:58:04.812824+00', '{"down": {}, "site": {"name": "second", "node": {"cpus": null, "name": "first", "poll": 1.0, "tags": [], "grace": 60.0, "lease": 2.0, "memory": null, "reserve_cpus": null, "placement_wait": 3600.0, "reserve_memory": null}, "lanes": {"heavy": {"kind": "process", "name": "heavy", "slots": null, "memory": null, "workers": 1, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "small": {"kind": "async", "name": "small", "slots": 2, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "placing": {"kind": "async", "name": "placing", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "external": {"kind": "async", "name": "external", "slots": 30, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}, "sampling": {"kind": "async", "name": "sampling", "slots": 1, "memory": null, "workers": null, "max_cpus": null, "cpu_weight": null, "max_workers": null, "recycle_after": null}}, "tasks": ["answer", "day", "export", "hasty", "hungry", "join", "locked", "part", "paused", "pay", "placed", "plain", "sampled", "split", "suspect", "tiny"], "machine": {"cpus": [2, "the machine"], "memory": [25273536512, "the machine"], "own_cpus": null, "own_memory": null}, "database": {"sessions": 8, "work_mem": 8388608, "operations": 2, "per_worker": true, "shared_buffers": 134217728}, "profiles": {"heavy": [null, 100000000], "small": [null, null], "placing": [null, null], "external": [0.8727856766444326, null], "sampling": [null, null]}, "measured_cores": null}, "tasks": {"day": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "pay": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "join": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "part": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "tiny": ["small", 5, [5.0, 4, 1800.0], null, null, null, false], "hasty": ["external", 3, [0.01, 4, 1800.0], null, null, null, false], "plain": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "split": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "answer": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "export": ["external", 5, [18000.0, 4, 18000.0], null, null, null, false], "hungry": ["heavy", 5, [5.0, 4, 1800.0], null, 100000000, null, false], "locked": ["external", 5, [5.0, 4, 1800.0], null, null, null, true], "paused": ["external", 5, [5.0, 4, 1800.0], null, null, null, false], "placed": ["placing", 5, [5.0, 4, 1800.0], null, null, null, false], "sampled": ["sampling", 5, [5.0, 4, 1800.0], null, null, null, false], "suspect": ["external", 5, [5.0, 4, 1800.0], null, null, null, false]}, "draining": false, "hardware": "2 × AMD EPYC"}');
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
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -45, 1, 0, 0.0004296280000000152, 4.4925999993061794e-05, 0.007270604000041203, 0, 0.00774515800003428),
	('answer', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', 3, -52, 1, 3, 9.863700051937485e-05, 3.7454999073816e-05, 0, 0, 0.00013609199959319085),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -43, 1, 0, 0.0005803009998999187, 3.556399951776257e-05, 0.014362653999342001, 0, 0.014978518998759682),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -41, 1, 0, 0.0005656999992424971, 0.0003308910008854582, 0, 0, 0.0008965910001279553),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -40, 1, 0, 0.0008115249993352336, 0.00027174300066690193, 0, 0, 0.0010832680000021355),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried-again', -10000, -42, 1, 0, 0.0006082129993956187, 9.880600009637419e-05, 0, 0, 0.0007070189994919929),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -53, 2, 0, 0.00017067400040104985, 4.664900006901007e-05, 0.009811627998715267, 0, 0.005322152000189817),
	('hasty', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'other', -10000, -43, 3, 0, 0.0016798439998324532, 0.0002375429997614198, 0, 0, 0.0006866189996799221),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -42, 1, 0, 0.0005421749999998671, 0.00024998099998874146, 0, 0, 0.0007921559999886085),
	('export', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -21, 1, 0, 0.00848066300215411, 0.021103766999551077, 0, 0, 0.029584430001705186),
	('join', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -48, 1, 0, 0.00022760799999987924, 2.11710006854382e-05, 0, 0, 0.00024877900068531744),
	('part', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -54, 4, 0, 0.0001295020001634839, 4.418600019562291e-05, 0.001524794000943075, 0, 0.0007075050002640637),
	('part', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'other', -10000, -46, 1, 0, 0.00035434700021141907, 7.499999810534064e-06, 0, 0, 0.00036184700002195314),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -54, 1, 0, 6.563699935213663e-05, 1.3030001355218701e-05, 0.003983253999649605, 0, 0.004061921000356961),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'retried', -10000, -45, 1, 0, 0.0003425280000000086, 0.000130334000606247, 0, 0, 0.0004728620006062556),
	('plain', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'snoozed', -10000, -54, 1, 0, 5.0225000450154766e-05, 8.021000212465879e-06, 0, 18000, 5.8246000662620645e-05),
	('split', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -53, 1, 0, 0.00010052899961010553, 1.4973000361351296e-05, 0.002620991000185313, 0, 0.00273649300015677),
	('split', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -52, 1, 0, 0.00012427399997250177, 1.5313000403693877e-05, 0.002620991000185313, 0, 0.002760578000561509),
	('split', '2026-12-31', '2 × AMD EPYC with slots = 30', false, 'done', -10000, -49, 1, 0, 0.00018854999962059082, 2.255300023534801e-05, 0.013492382000549696, 0, 0.013703485000405635),
	('day', '2026-12-31', '2 × AMD EPYC with slots = 30', true, 'done', -10000, -54, 1, 0, 1.3210000361141283e-05, 5.928000064159278e-06, 0.003208739000001515, 0, 0.0032278770004268154),
	('day', '2026-12-31', '2 × AMD EPYC with slots = 30', true, 'done', -10000, -53, 1, 0, 6.417500026145717e-05, 5.340000006981427e-05, 0.003208739000001515, 0, 0.0033263140003327862),
	('hungry', '2026-12-31', '2 × AMD EPYC with workers = 1', false, 'other', -10000, -8, 1, 0, 0, 0.27493959499952325, 0, 0, 0.27493959499952325);
INSERT INTO lanes.totals VALUES
	('attempts', 'answer', 'done', 1),
	('phase_seconds', 'answer', 'compute', 9.863700051937485e-05),
	('phase_seconds', 'answer', 'stalled', 0),
	('phase_seconds', 'answer', 'wait', 3.7454999073816e-05),
	('phase_seconds', 'answer', 'write', 0),
	('attempts', 'hasty', 'error', 4),
	('attempts', 'hasty', 'done', 3),
	('attempts', 'hasty', 'fail', 2),
	('phase_seconds', 'hasty', 'compute', 0.004416256998106771),
	('phase_seconds', 'hasty', 'stalled', 0),
	('phase_seconds', 'hasty', 'wait', 0.0010211960009969268),
	('phase_seconds', 'hasty', 'write', 0.024174281998057268),
	('attempts', 'day', 'done', 2),
	('attempts', 'export', 'error', 1),
	('attempts', 'join', 'done', 1),
	('attempts', 'part', 'done', 4),
	('attempts', 'part', 'fail', 1),
	('attempts', 'plain', 'done', 2),
	('attempts', 'plain', 'error', 2),
	('attempts', 'plain', 'snooze', 1),
	('attempts', 'split', 'done', 3),
	('phase_seconds', 'day', 'compute', 7.738500062259845e-05),
	('phase_seconds', 'day', 'stalled', 0),
	('phase_seconds', 'day', 'wait', 5.9328000133973546e-05),
	('phase_seconds', 'day', 'write', 0.00641747800000303),
	('phase_seconds', 'export', 'compute', 0.00848066300215411),
	('phase_seconds', 'export', 'stalled', 0.024680256998180994),
	('phase_seconds', 'export', 'wait', 0.021103766999551077),
	('phase_seconds', 'export', 'write', 0),
	('phase_seconds', 'join', 'compute', 0.00022760799999987924),
	('phase_seconds', 'join', 'stalled', 0),
	('phase_seconds', 'join', 'wait', 2.11710006854382e-05),
	('phase_seconds', 'join', 'write', 0),
	('phase_seconds', 'part', 'compute', 0.00048384900037490297),
	('phase_seconds', 'part', 'stalled', 0),
	('phase_seconds', 'part', 'wait', 5.1686000006156974e-05),
	('phase_seconds', 'part', 'write', 0.001524794000943075),
	('phase_seconds', 'plain', 'compute', 0.0014301929998021823),
	('phase_seconds', 'plain', 'stalled', 0),
	('phase_seconds', 'plain', 'wait', 0.00044629200215573483),
	('phase_seconds', 'plain', 'write', 0.011253857999690808),
	('phase_seconds', 'split', 'compute', 0.0004133529992031981),
	('phase_seconds', 'split', 'stalled', 0),
	('phase_seconds', 'split', 'wait', 5.283900100039318e-05),
	('phase_seconds', 'split', 'write', 0.018734364000920323),
	('request_seconds', 'ledger', '', 0.01951739799915231),
	('requests', 'ledger', 'alive', 9),
	('attempts', 'hungry', 'memory', 1),
	('phase_seconds', 'hungry', 'compute', 0),
	('phase_seconds', 'hungry', 'stalled', 0),
	('phase_seconds', 'hungry', 'wait', 0.27493959499952325),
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
