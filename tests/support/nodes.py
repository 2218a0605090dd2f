"""Several nodes on one project."""

QUICK = {"poll": "100ms"}


def slots(count):
    return {"external": {"kind": "async", "slots": count}}


def start_nodes(project, *names, **environment):
    """Returns when all can be dealt jobs."""
    nodes = [project.spawn("run", "--node", name, NODE=name, **environment) for name in names]
    for node in nodes:
        node.wait_for_log("is running")
    serving = "select count(*) from lanes.serving_nodes where load is not null and name = any(%s)"
    project.wait_for(lambda: project.value(serving, [list(names)]) == len(names))
    return nodes


def node_of(project, job):
    """Waits until the job is done."""
    project.wait_for_state(job, "done")
    return project.attempts(job)[-1].node


def wait_until_all_done(project):
    project.wait_for(lambda: project.states().keys() == {"done"})
