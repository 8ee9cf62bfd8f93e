"""The one callback of a run. Between updates it checks, logs, evaluates, saves and stops, in that order."""

import signal
import time
from typing import Any

import torch
from lightning import Callback, Trainer

from lightsac.core import checkpoint as checkpoints
from lightsac.core import randomness, ranks
from lightsac.core.errors import notice
from lightsac.core.randomness import Use, derive
from lightsac.data.feed import Feed
from lightsac.run import health
from lightsac.run.averages import Averages
from lightsac.run.evaluator import Evaluator, held_out_errors
from lightsac.run.folder import RunFolder
from lightsac.run.progress import Progress
from lightsac.run.record import Record, describe_scores
from lightsac.run.signals import StopRequest
from lightsac.settings.run import Checkpointing, Evaluation, Logging

AGREE_EVERY = 20  # batches between two votes of the DDP ranks on stopping and saving


class Supervisor(Callback):
    def __init__(
        self,
        folder: RunFolder,
        config: dict[str, Any],
        records: list[Record],
        feed: Feed,
        evaluation: Evaluation,
        logging: Logging,
        checkpointing: Checkpointing,
    ) -> None:
        self.folder, self.config, self.records, self.feed = folder, config, records, feed
        self.evaluation, self.logging, self.checkpointing = evaluation, logging, checkpointing
        subject = records[0].subject
        self.evaluator = Evaluator(subject.task, evaluation.episodes, subject.reference)
        self.averages, self.stop = Averages(), StopRequest()
        self.status, self.reason = "failed", ""
        self.handled = 0  # the last step looked at
        self.seconds = 0.0  # trained in earlier processes
        self.saved: dict[str, Any] | None = None
        self.opened: list[Record] = []
        self.progress: Progress | None = None
        self.warned = False
        feed.yields_while_collecting = True

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.trainer, self.model, self.batches = trainer, pl_module, 0
        self._start_randomness()
        self.stop.listen()  # only now, so that it replaces Lightning's handlers
        if trainer.is_global_zero:
            self.folder.write_config(self.config)
            for record in self.records:
                record.open()
                self.opened.append(record)
            self.progress = Progress(self.feed.step, self.feed.steps or 0, self.feed.unit)
        self.began = self.saved_at = time.monotonic()
        self.last_row = self.began, self.feed.step
        self.status = "finished"  # stands if the checkpoint was already the last

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if pl_module.last_metrics:
            self.averages.add(pl_module.last_metrics)
        step, finished = self.feed.step, self.feed.finished
        stop, save = self._votes()
        log = evaluate = False
        if step > self.handled and self.feed.settled:
            evaluate = finished or self._crossed(self.evaluation.every)
            log = evaluate or self._crossed(self.logging.every)
            save, self.handled = save or self._crossed(self.checkpointing.every), step
        if log or save or stop or self.averages.non_finite:
            self._check_health()
        if all(record.state["error"] for record in self.records):
            trainer.should_stop = True
            return
        if log:
            self._log(evaluate)
        if save or stop or finished:
            self._save()
        if self.progress:
            self.progress.show(step)
        if stop and not finished:
            self.status = "stopped"
            self.reason = self.feed.trouble or signal.Signals(self.stop.received or signal.SIGTERM).name
        trainer.should_stop = stop or finished

    def fail(self, error: BaseException) -> None:
        for _, record in self._alive():
            record.state["error"] = f"{type(error).__name__}: {error}"

    def close(self) -> None:
        self.stop.restore()
        self.evaluator.close()
        if self.progress:
            self.progress.close()
        for record in self.opened:
            record.close(self.status)

    def state_dict(self) -> dict[str, Any]:
        return {
            "records": [record.state for record in self.records],
            "averages": self.averages.state_dict(),
            "handled": self.handled,
            "seconds": self._seconds(),
            "random": ranks.gather(randomness.global_state()),
            "generators": [generator.get_state() for generator in self.model.generators],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for record, state in zip(self.records, state_dict["records"], strict=True):
            record.state = dict(state)
        self.averages.load_state_dict(state_dict["averages"])
        self.handled, self.seconds, self.saved = state_dict["handled"], state_dict["seconds"], state_dict

    def _start_randomness(self) -> None:
        seeds = [derive(record.seed, Use.NOISE, ranks.index()) for record in self.records]
        randomness.seed_globals(seeds[0])
        if len(seeds) > 1:
            self.model.generators = [torch.Generator(self.model.device).manual_seed(seed) for seed in seeds]
        if self.saved:
            randomness.restore_global_state(self.saved["random"][ranks.index()])
            randomness.restore(self.model.generators, self.saved["generators"])

    def _votes(self) -> tuple[bool, bool]:
        """Whether to stop, and whether to save. All ranks get the same answer."""
        stop = self.stop.pending() or self.feed.trouble is not None
        save = time.monotonic() - self.saved_at > self.checkpointing.seconds
        if ranks.count() == 1:
            return stop, save
        self.batches += 1
        if self.batches % AGREE_EVERY:
            return False, False
        votes = ranks.mean(torch.tensor([stop, save], dtype=torch.float32, device=self.model.device))
        return bool(votes[0]), bool(votes[1])

    def _crossed(self, every: int | None) -> bool:
        return every is not None and self.feed.step // every > self.handled // every

    def _alive(self) -> list[tuple[int, Record]]:
        return [(run, record) for run, record in enumerate(self.records) if not record.state["error"]]

    def _seconds(self) -> float:
        return self.seconds + time.monotonic() - self.began

    def _check_health(self) -> None:
        self.averages.fold()
        broken = health.non_finite_weights(self.model) | self.averages.non_finite
        self.averages.non_finite = {}
        for run, record in self._alive():
            record.state |= {"steps": self.feed.step, "updates": self.model.updates}
            if run in broken:
                record.state["error"] = f"{broken[run]} became NaN or infinite by update {self.model.updates:,}"
                if self.opened:
                    record.write_results("failed")

    def _log(self, evaluate: bool) -> None:
        model, step, returns = self.model, self.feed.step, self.feed.take_returns()
        if self.opened:
            rate = (step - self.last_row[1]) / (time.monotonic() - self.last_row[0])
            speed = {"speed/steps_per_second": rate, "speed/seconds": self._seconds()}
            held_out = held_out_errors(self.feed.held_out, model) if evaluate and self.feed.held_out else {}
            for run, record in self._alive():
                row = {"step": step, "updates": model.updates, **self.averages.take(run), **speed}
                if returns[run]:
                    row["train/return"] = sum(returns[run]) / len(returns[run])
                if evaluate:
                    weights = model.weights_of(run)
                    scores = self.evaluator.in_environment(weights, record.seed)
                    scores |= {name: values[run] for name, values in held_out.items()}
                    record.note_scores(scores, weights)
                    row |= scores
                wanted = record.logger is not None and model.last_td_error is not None
                record.log(row, model.last_td_error[run].flatten().float().cpu().numpy() if wanted else None)
                if not self.warned and (warning := health.runaway_q(row, model, self.feed)):
                    self.warned = True
                    notice(f"Warning for seed {record.seed}: {warning}")
            if evaluate and self.progress:
                self.progress.show(step, self._score_line())
        self.averages.clear()
        self.last_row = time.monotonic(), step

    def _score_line(self) -> str:
        scores = [record.state["scores"] for _, record in self._alive()]
        if len(self.records) > 1 and "eval/return_mean" in scores[0]:
            return "returns " + ", ".join(f"{s['eval/return_mean']:,.0f}" for s in scores)
        return describe_scores(scores[0])

    def _save(self) -> None:
        for record in self.opened:
            record.metrics.sync()
        # Not trainer.save_checkpoint, which holds a second copy in memory and does not replace atomically.
        checkpoint = self.trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
        checkpoint["lightsac"]["threads"] = torch.get_num_threads()
        if self.opened:
            for run, record in self._alive() if len(self.records) > 1 else ():
                checkpoints.write(record.stamped(self.model.weights_of(run)), record.folder.last)
            checkpoints.write(self.records[0].stamped(checkpoint), self.folder.last)
            for _, record in self._alive():
                record.write_results("stopped")
        self.saved_at = time.monotonic()
