from tallybayes.cli import main

main()
