"""Turn raw boxes into validated columns that are paired with the ground truth.

One rule holds throughout. If only one interpretation fits the input, it is used, with a notice for
each assumption. If the input is corrupt or ambiguous, an `InputError` gives the corrective action.

The leaderboard removes the sentences that name an option from the errors that it shows to
participants, so a message states its cause in one sentence and the option in another.
"""
