"""A queue's caps by user and by GPU model, and its minimum run times, where it states any."""

from batchsched.testing.ledger import total
from batchsched.testing.scene import BrokenGuaranteeError, Scene, Seat, job_name


def check_user_caps(scene: Scene) -> None:
    label = str(scene.promises.argument("users", "label"))

    def owner(seat: Seat) -> tuple[str, str | None] | None:
        job = scene.ledger.job(job_name(seat.info)) if seat.info.managed else None
        if job is None:
            return None
        return job.queue, (job if seat.info.job else seat.info).labels.get(label)

    for seat in scene.newcomers if scene.promises.on("users", "enablePredicate") else ():
        whose = owner(seat)
        caps = scene.ledger.queues[whose[0]].user_capability.units if whose else {}
        if caps:
            held = total(it.info for it in _holders(scene) if owner(it) == whose)
            if any(held[name] > cap and name in total([seat.info]) for name, cap in caps.items()):
                raise BrokenGuaranteeError(1, "a user passes the cap", f"{whose} holds {held}")


def check_model_caps(scene: Scene) -> None:
    promises, ledger = scene.promises, scene.ledger
    label, gpu = (str(promises.argument("gpumodels", field)) for field in ("label", "resource"))

    def model(seat: Seat) -> str | None:
        return ledger.nodes[seat.node].labels.get(label) if seat.node in ledger.nodes else None

    def queues(seat: Seat) -> list[str]:
        return ledger.lineage(ledger.queue_of(ledger.tasks[seat.info.name]) or "")

    for seat in scene.newcomers if promises.on("gpumodels", "enablePredicate") else ():
        for queue in queues(seat) if seat.info.requests[gpu] and model(seat) else ():
            caps = ledger.queues[queue].model_capability
            if (cap := caps.get(model(seat) or "", caps.get("*"))) is not None:
                alike = (it for it in _holders(scene) if model(it) == model(seat))
                if (held := total(it.info for it in alike if queue in queues(it))[gpu]) > cap:
                    details = f"{queue} holds {held} of {model(seat)}"
                    raise BrokenGuaranteeError(1, "a queue passes its cap on a model", details)


def check_run_times(scene: Scene) -> None:
    promises, ledger = scene.promises, scene.ledger
    if not all(promises.has_say("minruntime", kind) for kind in ("preempt", "reclaim")):
        return
    for eviction in scene.result.evictions:
        entry, queue = scene.before[eviction.task], scene.job(eviction.job).queue
        started = entry.since if entry.info.started is None else entry.info.started
        if eviction.for_job is None or started is None:
            continue
        kind = "preempt" if scene.job(eviction.for_job).queue == queue else "reclaim"
        stated = (getattr(ledger.queues[it], f"{kind}_min_runtime") for it in ledger.lineage(queue))
        if scene.now < started + next((it for it in stated if it is not None), 0):
            raise BrokenGuaranteeError(6, "a victim has not had its run time", str(eviction))


def _holders(scene: Scene) -> list[Seat]:
    return [seat for name, seat in scene.seats.items() if scene.holds_quota(name)]
