from markova.cli import main

main()
