"""The plots' colours, which are distinguishable with colour blindness."""

EXPERT_COLOR = "#009e73"
POLICY_COLOR = "#0072b2"
RANDOM_COLOR = "#777777"
COLORS = (POLICY_COLOR, "#d55e00", "#000000", "#cc79a7", "#e69f00", "#56b4e9")
