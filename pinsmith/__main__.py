from pinsmith.cli.main import main

raise SystemExit(main())
