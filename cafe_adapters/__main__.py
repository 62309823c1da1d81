from cafe_adapters.cli import main

main()
