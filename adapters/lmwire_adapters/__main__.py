from lmwire_adapters.cli import main

raise SystemExit(main())
