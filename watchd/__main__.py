from watchd.cli.main import main

main()
