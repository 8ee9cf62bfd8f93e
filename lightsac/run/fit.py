"""Training one run: its callbacks, the call to `Trainer.fit`, and what is said when that ends early."""

import signal
from typing import Any, NamedTuple

import torch
from lightning import Trainer

from lightsac.callbacks import Checkpoint, HealthCheck, Progress, StepSchedule, StopOnSignal
from lightsac.cluster import ddp, requeue
from lightsac.core import randomness, ranks
from lightsac.core.errors import BadReading, Diverged, Interrupted, RunEnded, notice
from lightsac.core.messages import activity
from lightsac.core.randomness import Use, derive
from lightsac.run import build, resuming, summary
from lightsac.run import trainer as from_config
from lightsac.run.config import Config
from lightsac.run.folder import RunFolder
from lightsac.run.launch import Launch
from lightsac.run.record import Record
from lightsac.run.recorder import RowLogger, RunRecorder


class Extras(NamedTuple):
    """What the user adds to the loop. It is made first, so that a mistake in it shows before any data is read."""

    callbacks: list[Any]
    loggers: list[Any]
    stop: StopOnSignal

    @classmethod
    def of(cls, config: Config, launch: Launch) -> "Extras":
        return cls(
            [*from_config.callbacks(config), *launch.objects.callbacks],
            [*from_config.loggers(config), *launch.objects.loggers],
            StopOnSignal(from_config.time_limit(config)),
        )


def fit(config: Config, trainer: Trainer, folder: RunFolder, members: dict[int, RunFolder], launch: Launch) -> None:
    users = Extras.of(config, launch)
    saved = ranks.from_first(lambda: resuming.saved_state(folder))
    if saved:
        torch.set_num_threads(saved["threads"])  # sums round differently when they are split differently
    with activity("Preparing the task and the model"):
        parts = build.parts(config, trainer.world_size, saved, launch.objects)
    ddp.require_the_same_run(config.plain(), parts.about.dataset)
    resuming.require_same_data(folder, saved and saved["run"]["dataset"], parts.about.dataset)
    records = [Record(member, parts.about, config, seed) for seed, member in members.items()]
    recorder = recorder_for(config, folder, records, saved)
    if trainer.is_global_zero:
        summary.say_opening(config, parts, trainer, saved)
        if saved and "stack" in saved["run"]:
            notice("This run leaves its stack and goes on alone. From here it matches the stack's up to rounding.")
    train(config, trainer, parts, recorder, users, launch.to_go_on, is_resumed=bool(saved))


def recorder_for(config: Config, folder: RunFolder, records: list[Record], saved: dict[str, Any] | None) -> RunRecorder:
    schedule = StepSchedule(config.eval.every, config.log.every)
    recorder = RunRecorder(RowLogger(folder), config.plain(), records, schedule, HealthCheck())
    recorder.scores_are_void = saved is not None and resuming.scores_are_void(saved["run"]["config"], config.plain())
    return recorder


def train(
    config: Config,
    trainer: Trainer,
    parts: build.Parts,
    recorder: RunRecorder,
    users: Extras,
    to_go_on: str,
    is_resumed: bool,
) -> None:
    folder, records, schedule, stop = recorder.logger.folder, recorder.records, recorder.schedule, users.stop
    checkpoint = Checkpoint(folder.last, config.checkpoint.seconds, config.checkpoint.every)
    trainer.callbacks += [schedule, recorder.health, *users.callbacks, recorder, Progress(), stop, checkpoint]  # type: ignore[attr-defined]
    trainer.loggers = [recorder.logger, *users.loggers]
    files: Any = trainer.strategy.checkpoint_io
    files.after_saving[folder.last] = recorder.after_saving
    files.without_secrets = records[0].without_secrets
    randomness.seed_globals(derive(parts.data.seeds[0], Use.GLOBALS, trainer.global_rank))
    status, resumed = "stopped", folder.last if is_resumed else None
    try:
        with ddp.explaining_lost_contact():
            trainer.fit(parts.model, datamodule=parts.data, ckpt_path=resumed, weights_only=True)
        if parts.data.finished and not schedule.is_due():
            status = "finished"
        elif stop.reason is None:
            status = "finished"
            _note_who_ended_it(records, users.callbacks, from_config.dev_run_updates(config) > 0)
    except Diverged as error:
        _fail(recorder, error)
    except Interrupted as error:
        if not checkpoint.is_up_to_date:
            raise RunEnded(f"Stopped by {error}. {_what_is_kept(checkpoint, to_go_on)}") from None
    except (OSError, BadReading) as error:
        said = " ".join([f"{str(error).rstrip('.')}.", *getattr(error, "__notes__", ())])
        raise RunEnded(f"Stopped: {said} {_what_is_kept(checkpoint, to_go_on)}") from error
    except SystemExit:
        if not trainer.interrupted:
            raise
        raise KeyboardInterrupt from None  # Lightning turns one that comes before the first step into an exit
    except BaseException as error:
        if recorder.is_a_sweep and recorder.opened:
            recorder.alive()  # notes how far they got. They have not failed until each has been tried alone
        elif not checkpoint.is_up_to_date:
            _fail(recorder, error)
        if recorder.opened:
            error.add_note(_what_is_kept(checkpoint, to_go_on))
        raise
    finally:
        _close(recorder, status)
        stop.restore()
    if stop.reason and status == "stopped" and trainer.is_global_zero:
        requeue.after_signal(stop)
        timed_out = stop.reason == "trainer.max_time"
        raise RunEnded(
            f"Stopped at step {parts.data.step:,} and saved ({stop.reason}). To go on:\n  {to_go_on}",
            1 if parts.data.trouble else 0 if timed_out else 128 + (stop.received or [signal.SIGTERM])[0],
        )


def _what_is_kept(checkpoint: Checkpoint, to_go_on: str) -> str:
    if ranks.index() > 0:
        return "The first process holds the checkpoint. To go on, repeat the command on every node."
    if checkpoint.is_up_to_date:
        return f"The run is saved up to step {checkpoint.step:,}. To go on:\n  {to_go_on}"
    if checkpoint.path.exists():
        return f"The last checkpoint is whole. To go on:\n  {to_go_on}"
    return "No checkpoint was saved, so the run would start anew."


def _note_who_ended_it(records: list[Record], callbacks: list[Any], is_trial: bool) -> None:
    names = [type(x).__name__ for x in callbacks if getattr(x, "stopping_reason_message", None)]
    names.append("trainer.fast_dev_run" if is_trial else "trainer.should_stop")
    for record in records:
        record.ended_by = names[0]


def _fail(recorder: RunRecorder, error: BaseException) -> None:
    if not recorder.opened:
        return
    for _, record in recorder.alive():
        record.state["error"] = f"{type(error).__name__}: {error}"


def _close(recorder: RunRecorder, status: str) -> None:
    """A full disk must not hide the error that ended the run."""
    try:
        for record in recorder.opened:
            record.close(status)
    except OSError as error:
        notice(f"Could not write the run's results: {error}")
