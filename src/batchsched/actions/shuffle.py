"""Eviction that serves no other job."""

import attrs

from batchsched.framework import Action, Session, register_action


@register_action("shuffle")
@attrs.frozen(kw_only=True)
class Shuffle(Action):
    """Evict the tasks that plugins name: alone if their gang can spare them, else with it."""

    def run(self, session: Session) -> None:
        for task, cause in session.shuffle_victims():
            victims = session.victim_with(task)
            if victims and task.job is not None:
                if len(victims) > 1:
                    cause = f"{cause}; its gang cannot run without {task.name}"
                with session.statement(task.job) as statement:
                    if statement.evict(*victims, cause=cause):
                        statement.commit()
