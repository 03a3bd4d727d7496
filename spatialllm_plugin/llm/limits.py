"""Default limits on one answer. They stand apart so that parameters can show them without loading the core."""

BUDGET_TOKENS = 50_000  # for the scene's text
MAX_ROUNDS = 12
MAX_TOTAL_TOKENS = 600_000
