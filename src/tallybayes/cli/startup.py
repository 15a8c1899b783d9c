from tallybayes.cli.console import announce_compiling as announce_compiling  # FORWARD
