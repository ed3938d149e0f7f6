"""Whether a fast path was tested for a model's configuration. An entry that nobody has named here says no."""

import re
from collections.abc import Collection, Mapping

from auricle.export.pretrained import Pretrained

#: The entries that a fast path follows, each with the values that it is tested for. None stands for all.
Switches = Mapping[str, Collection[object] | None]

# They are about heads, losses, first weights, bookkeeping or transformers' own masking, which is never used here.
_NOT_FOR_THE_ENCODER = re.compile(
    r"""_.* | architectures | model_type | transformers.* | (torch_)?dtype | tokenizer_class | finetuning_task
    | gradient_checkpointing | freeze_feat_extract_train | initializer_range | init_std
    | vocab_size | .*_token_id | ctc_.* | num_ctc_classes | final_dropout | id2label | label2id | problem_type
    | use_weighted_layer_sum | classifier_proj_size | tdnn_.* | xvector_output_dim
    | (no_)?mask_.* | apply_spec_augment | .*codevector.* | num_negatives | feat_quantizer_dropout
    | replace_prob | contrastive_logits_temperature | diversity_loss_weight
    | hidden_dropout_prob | feat_extract_dropout""",  # published configs still have these two, and nothing reads them
    re.VERBOSE,
)


def free(names: str) -> Switches:
    return dict.fromkeys(names.split())


def untested_switches(config: Pretrained, tested: Switches | None) -> list[str]:
    """Each as `name=value`. An entry at the default of transformers' class switches nothing on."""
    if tested is None:
        return [f"model_type={config.model_type}"]
    defaults = type(config)().to_dict()
    found = []
    for name, value in config.to_dict().items():
        if name in tested:
            values = tested[name]
            is_tested = values is None or value in values
        else:
            is_tested = value == defaults.get(name) or bool(_NOT_FOR_THE_ENCODER.fullmatch(name))
        if not is_tested:
            found.append(f"{name}={value}")
    return found
