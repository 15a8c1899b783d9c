from tallybayes.io.reader import TableFiles as TableFiles  # FORWARD
