"""`torchrun -m stavemill.train run ...`"""

from stavemill.commands.main import main

main()
