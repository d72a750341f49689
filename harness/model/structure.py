"""Noticing that a method has changed a model: wrapped, hooked or frozen it, or set an attribute."""

from torch import nn


def is_hooked(module: nn.Module) -> bool:
    for hook in module._forward_hooks.values():
        # transformers hooks a model itself, to gather the hidden states.
        if not getattr(hook, "__module__", "").startswith("transformers."):
            return True
    hooks = module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(hooks or "forward" in vars(module))


class _Snapshot:
    def __init__(self, module: nn.Module) -> None:
        self.module, self._kind, self._was_hooked = module, type(module), is_hooked(module)
        self.children = dict(module._modules)
        self._attributes = [
            (name, value)
            for name, value in vars(module).items()
            if name != "training" and not name.startswith("_")
        ]

    def is_changed(self) -> bool:
        module, now = self.module, vars(self.module)
        for name, value in self._attributes:
            if now.get(name) is not value and not (
                isinstance(value, int | float) and now.get(name) == value
            ):
                return True
        return type(module) is not self._kind or is_hooked(module) != self._was_hooked


class Structure:
    """A model's modules as they are now."""

    def __init__(self, model: nn.Module) -> None:
        self._snapshots = list(map(_Snapshot, model.modules()))

    def changed(self) -> list[nn.Module | None]:
        """Those of them that have since been replaced or changed. None stands for an added one."""
        found: list[nn.Module | None] = [s.module for s in self._snapshots if s.is_changed()]
        for snapshot in self._snapshots:
            if (now := snapshot.module._modules) != (then := snapshot.children):
                found += (
                    then.get(n) for n in now.keys() | then.keys() if then.get(n) is not now.get(n)
                )
        return found


def tensors_of(model: nn.Module) -> dict[str, tuple[object, bool]]:
    """The shape of each parameter and buffer, and whether it is trained."""
    tensors = (*model.named_parameters(), *model.named_buffers())
    return {name: (tensor.shape, tensor.requires_grad) for name, tensor in tensors}
