"""Execute a notebook in a Jupyter kernel, in a temporary working directory, and save it with its outputs.

    python tools/execute_notebook.py NOTEBOOK

The file is left unchanged if a cell fails.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient


def execute_notebook(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as working_directory:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
        client.km = client.create_kernel_manager()
        client.km.transport = "ipc"  # Unix sockets, so that the kernel opens no TCP port.
        client.km.ip = f"{working_directory}/kernel"
        client.execute(cwd=working_directory)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    execute_notebook(Path(sys.argv[1]))
