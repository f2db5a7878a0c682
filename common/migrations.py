"""Migrates `config.json` files of earlier format versions to the current format."""

from __future__ import annotations

from typing import Any

KEYS_RENAMED_IN_FORMAT_2 = {
    "copies": "num_envs",
    "discount": "gamma",
    "trace_decay": "gae_lambda",
    "test_episodes": "eval_episodes",
    "episode_steps": "max_episode_steps",
    "value_weight": "vf_coef",
    "entropy_weight": "ent_coef",
    "max_gradient_norm": "max_grad_norm",
    "gradient_steps": "cg_iterations",
    "damping": "cg_damping",
    "stein": "svgd",
    "target_rate": "tau",
    "warm_up_steps": "learning_starts",
    "memory_size": "buffer_size",
    "doubt": "prior_pairs",
    "noise": "max_std",
    "blur": "noise_std",
    "anchor": "score_penalty",
    "information": "info_coef",
    "sharpness": "inverse_temperature",
}


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Convert `settings`, the contents of a `config.json` of any supported format, to format 2."""
    if settings["format"] == 1:
        settings = _rename_keys(settings)
    for script_settings in settings.get("script", {}).values():
        script_settings.setdefault("absorbing", False)  # Format 1 had no absorbing state.
    return settings | {"format": 2}


def _rename_keys(settings: dict[str, Any]) -> dict[str, Any]:
    renamed = {}
    for key, value in settings.items():
        new_key = KEYS_RENAMED_IN_FORMAT_2.get(key, key)
        renamed[new_key] = _rename_keys(value) if isinstance(value, dict) else value
    return renamed
