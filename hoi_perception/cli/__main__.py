"""For launchers that want a module: torchrun -m hoi_perception.cli ..."""

from . import main

main()
