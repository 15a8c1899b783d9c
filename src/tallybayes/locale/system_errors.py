from tallybayes.errors import system_reason as system_reason  # FORWARD
