"""The paper's own figures, for showing beside ours. We measured none of them."""

PAPER = {
    "citation": (
        "Cosme-Clifford, “Structural Bottlenecks on Frequency Representation in End-to-End Audio Models”, "
        "arXiv 2607.08545"
    ),
    "models": "EnCodec, DAC and Stable Audio",
    "collapse": "31-35%",
    "r": "0.99 over 643 signals",
    "narrowest_filter": "14.16, 8.30 and 1.47 Hz",
    "narrowest_filter_ratio": "10, 35 and 31 times",
    "width_after_glrf": "6.93, 4.64 and 2.12 Hz",
    "glrf_cosine": "0.97 or more",
    "localisation": "3 bins, against 349 channels",
    "stability": "0.88, against 0.61",
    "substitution": "200 of 200, against 60 (DAC)",
}
