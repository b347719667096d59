from linucb.cli.main import main

main()
