from adoptgate.cli.main import main

main()
