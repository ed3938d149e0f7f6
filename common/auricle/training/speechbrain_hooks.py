"""The hooks of SpeechBrain's own loop, which this one does not call, and what to use in place of each."""

import speechbrain

_INSTEAD = {
    "fit_batch": "delete it: the loop does the backward pass, and on_step_start(step) comes before each update",
    "evaluate_batch": "return records from compute_objectives, and read them in summarise",
    "on_fit_start": "use setup, or before_training",
    "on_evaluate_start": "use on_stage_start, and the checkpoint key to choose the weights",
    "on_fit_batch_start": "use on_step_start(step)",
    "on_fit_batch_end": "use learning_rate_at(step) for a schedule, Loss.stats for logging, or add_update_hook",
    "init_optimizers": "set the optimizer key, and freeze weights in setup",
    "optimizers_step": "set the optimizer and max_grad_norm keys",
    "freeze_optimizers": "freeze weights in setup, or leave them out of the gradient in compute_forward",
    "zero_grad": "delete it: the loop clears the gradients",
    "check_gradients": "delete it: updates that are not finite are skipped; see max_nonfinite_updates",
    "check_loss_isfinite": "delete it: updates that are not finite are skipped; see max_nonfinite_updates",
    "make_dataloader": "use dataio_prepare, and the batching and num_workers keys",
    "update_average": "return sums in Loss.stats",
    "no_sync": "delete it: ranks exchange gradients once per update",
    "_fit_train": "delete it: there is one loop",
    "_fit_valid": "use validates_at, or evaluate",
}


def uncalled_hooks(brain: type) -> list[str]:
    """A sentence for each such hook that the class overrides."""
    return [
        f"{brain.__name__}.{name} is never called. In its place, {advice}."
        for name, advice in _INSTEAD.items()
        if getattr(brain, name, None) is not getattr(speechbrain.Brain, name, None)
    ]
