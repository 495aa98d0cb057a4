"""A task that has just started gets its queue's time to work."""

from collections.abc import Sequence

import attrs

from batchsched.framework import Claim, Plugin, Queue, Session, Task, hook, register_plugin


@register_plugin("minruntime")
@attrs.frozen(kw_only=True)
class MinRuntime(Plugin):
    """Let no task make way before it has run for the minimum of its queue, or of one above."""

    @hook
    def enforces(self) -> tuple[str, ...]:
        return ("min_runtime",)

    def forbids(self, session: Session, claim: Claim, victims: Sequence[Task]) -> str | None:
        job, stated = victims[0].job, session.derived(_minimums, lambda: _minimums(session))
        if job is None or job.queue not in stated:
            return None
        # By whose queue it is for, since a move for another queue's job is no reclaim.
        minimum = stated[job.queue][job.queue is not claim.job.queue]
        running = [task for task in victims if session.is_running(task)] if minimum else ()
        youngest = max(running, key=lambda task: (task.started, task.name), default=None)
        if youngest is None or session.has_passed(youngest.started + minimum):
            return None
        what = f"the minimum run time of queue {job.queue.name!r}"
        return f"{youngest.name} has not yet had {what}, {minimum:g} s"

    def claim_key(self, session: Session, claim: Claim) -> None:
        return None


def _minimums(session: Session) -> dict[Queue, tuple[float, float]]:
    """Against the queue's own jobs, and against those of others."""
    minimums = {
        queue: (_nearest(queue, "preempt_min_runtime"), _nearest(queue, "reclaim_min_runtime"))
        for queue in session.queues.values()
    }
    return {queue: both for queue, both in minimums.items() if any(both)}


def _nearest(queue: Queue, field: str) -> float:
    stated = (getattr(level.info, field) for level in (queue, *queue.ancestors))
    return next((seconds for seconds in stated if seconds is not None), 0)
