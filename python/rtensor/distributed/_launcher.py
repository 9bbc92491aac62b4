"""What the launcher tells a process. Importing this module publishes it under the names that `torchrun` uses."""

import os

# With MPICH's and Open MPI's names for each.
VARIABLES = {
    "RANK": ("PMI_RANK", "OMPI_COMM_WORLD_RANK"),
    "WORLD_SIZE": ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"),
    "LOCAL_RANK": ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"),
    "LOCAL_WORLD_SIZE": ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"),
}


def from_launcher(variable: str) -> int | None:
    return next((int(text) for name in VARIABLES[variable] if (text := os.environ.get(name))), None)


for _variable in VARIABLES:
    if (_value := from_launcher(_variable)) is not None:
        os.environ.setdefault(_variable, str(_value))
