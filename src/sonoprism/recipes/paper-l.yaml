# Size L. Its width is inferred from the paper's 22.5 M parameters.
extends: paper-m
model: {blocks: 9}
