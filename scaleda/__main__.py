from scaleda.cli import main

main()
