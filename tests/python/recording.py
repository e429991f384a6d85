"""Reads what a test program wrote, for PyTorch to repeat."""

import torch
from safetensors import safe_open


class Recording:
    """Tensors under names like "folder/name", and the file's metadata."""

    def __init__(self, program):
        path = program.folder / "recording.safetensors"
        program(path)
        with safe_open(path, "pt") as file:
            names = file.keys()
            self.tensors = {name: file.get_tensor(name) for name in names}
            self.metadata = file.metadata()

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.tensors[name]

    def folder(self, path: str) -> dict[str, torch.Tensor]:
        prefix = f"{path}/"
        return {
            name.removeprefix(prefix): value
            for name, value in self.tensors.items()
            if name.startswith(prefix)
        }

    def entries(self, path: str) -> set[str]:
        return {name.split("/")[0] for name in self.folder(path)}
