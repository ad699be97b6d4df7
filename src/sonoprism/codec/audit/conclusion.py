"""What an audit's figures mean, in plain words."""

from typing import Any

from sonoprism.codec.audit.figures import Figure
from sonoprism.codec.audit.trials import OURS, PAPER_ALONE

SEMITONE = 2 ** (1 / 12) - 1
AGREES_WITHIN = 0.05  # of collapse
WORTH_CHANGING = 0.05

Figures = dict[str, Figure]


def conclude(audit: dict[str, Any], figures: Figures) -> dict[str, str]:
    """A paragraph under each heading. Brackets hold 95% confidence intervals."""
    paragraphs = {
        "What it confuses": _confuses(audit, figures),
        "What it blurs": _blurs(audit, figures),
        "What to change": _changes(audit, figures),
        "Its tokens": _tokens(audit, figures),
        "On your audio": _audio(figures),
        "Pitch edits": _edits(audit, figures),
    }
    return {heading: " ".join(sentences) for heading, sentences in paragraphs.items() if sentences}


def _value(figures: Figures, key: str, encoder: str = "own") -> float:
    return figures[key].of[encoder].value


def _confuses(audit: dict[str, Any], figures: Figures) -> list[str]:
    rate = audit["geometry"]["latent_rate"]
    if audit.get("phase_blind"):
        return [
            "Sounds that differ only in phase. It holds a tone as a level, "
            "not as an oscillation, so it has no "
            "aliases to collapse, and it confuses two tones only where it blurs them."
        ]
    families = audit["collapse"]["families"]
    worst, best = (pick(families, key=lambda name: families[name]["alone"]) for pick in (max, min))
    sentences = [
        f"Tones a multiple of {rate:.4g} Hz apart, such as 220 and {220 + rate:.4g} Hz, share an alias.",
        f"{figures['collapse_alone'].say()} of the test signals' components collapse onto another: from "
        f"{families[best]['alone']:.0%} for {best} signals to "
        f"{families[worst]['alone']:.0%} for {worst} ones.",
    ]
    predicted = figures["collapse_predicted"].of
    excess = {name: each.value - predicted[name].value for name, each in figures["collapse_alone"].of.items()}
    if abs(excess["own"]) > AGREES_WITHIN:
        sentences.append(
            f"The hop alone predicts {predicted['own'].value:.0%}, "
            "so the weights or other layers add to its effect."
        )
    else:
        twin = abs(excess.get("untrained", 1)) <= AGREES_WITHIN
        sentences.append(f"That is what the hop predicts{', and random weights follow it too' * twin}.")
    if "signature_overlap" in figures:
        overlap = f"(their signatures overlap by {_value(figures, 'signature_overlap'):.2f})"
        sentences.append(
            f"Collapsed tones still move different channels {overlap}, so a decoder can tell them apart."
            if _value(figures, "signature_overlap") < 0.5
            else (
                f"Collapsed tones move much the same channels {overlap}, "
                "so a decoder can hardly tell them apart."
            )
        )
    return sentences


def _blurs(audit: dict[str, Any], figures: Figures) -> list[str]:
    bound, (lowest, highest) = audit["geometry"]["resolution_hz"], audit["bandwidth"]["sweep_hz"]
    if "main_lobe_hz" not in figures:
        return [f"No channel is tuned to a frequency between {lowest:.0f} and {highest:.0f} Hz."]
    lobe, area = figures["main_lobe_hz"], figures["area_hz"]
    sentences = [
        f"A typical channel's main lobe is {lobe.say()} wide, and all its lobes together {area.say()}."
    ]
    if "untrained" in lobe.of:
        sentences.append(f"With random weights they are {lobe.say('untrained')} and {area.say('untrained')}.")
    if lobe.of["own"].value < bound / 2:
        sentences.append(
            f"The main lobe is under the bound of {bound:.1f} Hz, "
            "which no linear filter of this field can beat. It is "
            "a ripple on a wider curve, from nonlinear layers or from "
            "ones that see further, so go by all the lobes."
        )
        lobe = area
    else:
        sentences.append(f"The receptive field allows {bound:.1f} Hz.")
    sentences.append(
        "One channel passes both of two notes a semitone apart below "
        f"about {lobe.of['own'].value / SEMITONE:.0f} Hz."
    )
    if "told_apart_hz" in figures:
        sentences.append(
            f"All channels together tell two tones apart at a spacing of {figures['told_apart_hz'].say()}."
        )
    return sentences


def _changes(audit: dict[str, Any], figures: Figures) -> list[str]:
    sentences, geometry = [], audit["geometry"]
    if not audit.get("phase_blind"):
        families = audit["collapse"]["families"]
        schedules = audit["design"]["schedules"] if audit["design"] else []
        own = [each["collapse"] for each in schedules if each["hop"] == geometry["hop"]] or [
            families["round"]["predicted"]
        ]
        if schedules and (best := schedules[0])["collapse"] < own[0] - WORTH_CHANGING:
            sentences.append(
                f"A hop of {best['hop']} (strides {', '.join(map(str, best['strides']))}) "
                f"in place of {geometry['hop']} "
                f"would cut the collapse of round frequencies from {own[0]:.0%} to {best['collapse']:.0%}."
            )
        else:
            sentences.append("No nearby hop would collapse much less.")
        if families["continuous"]["predicted"] > WORTH_CHANGING:
            sentences.append("For pitches in general, only a higher latent rate lowers collapse.")
    if "area_hz" in figures:
        if audit.get("phase_blind"):
            sentences.append("To blur less, use narrower bands or a longer window.")
        elif _value(figures, "area_hz") > 3 * geometry["resolution_hz"]:
            after = (
                f" to {figures['glrf_editing_area_hz'].say()}" if "glrf_editing_area_hz" in figures else ""
            )
            sentences.append(
                "The filters are far wider than the field allows, "
                "so a longer field alone would not sharpen them. "
                f"A Gabor bank of 1 Hz narrows their area{after} with no retraining, but undoes no aliasing."
            )
        else:
            sentences.append(
                "The filters are near the bound, so only a longer receptive field would blur less."
            )
    return sentences


def _tokens(audit: dict[str, Any], figures: Figures) -> list[str]:
    sentences = []
    if "token_collapse_alone" in figures:
        sentences.append(
            f"At {audit['tokens']['rate']:.4g} tokens a second, "
            f"{figures['token_collapse_alone'].say()} of components "
            f"collapse, where that rate predicts {_value(figures, 'token_collapse_predicted'):.0%}."
        )
    if {"tokens_all_same_alias", "tokens_all_other"} <= figures.keys():
        sentences.append(
            f"A tone shares {figures['tokens_all_same_alias'].say()} "
            "of its tokens with one of the same alias, and "
            f"{figures['tokens_all_other'].say()} with any other."
        )
    return sentences


def _audio(figures: Figures) -> list[str]:
    words = {
        "audio_collapse_alone": "{} of its strongest partials collapse onto another.",
        "audio_within_main_lobe_hz": "{} of neighbouring partials lie within one main lobe.",
        "audio_partials_kept": "A round trip keeps {} of them within 3 dB.",
    }
    sentences = [sentence.format(figures[key].say()) for key, sentence in words.items() if key in figures]
    return sentences or ["It has too few clear partials to measure."] * ("audio_glrf_snr_db" in figures)


def _edits(audit: dict[str, Any], figures: Figures) -> list[str]:
    if not audit["substitution"]:
        return []
    trials = audit["substitution"]["random"]
    methods = trials["methods"]
    alone = f", the paper's method alone in {methods[PAPER_ALONE]['plain']}" if PAPER_ALONE in methods else ""
    return [
        "The Gabor signature swap replaces one tone of two in "
        f"{methods[OURS]['trimmed']} of {trials['trials']} "
        f"trials{alone}, and encoding the true target succeeds in {trials['ceiling']}."
    ]
