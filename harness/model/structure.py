"""Noticing that a method has changed a model: wrapped or hooked its modules, or frozen them."""

from torch import nn


def is_hooked(module: nn.Module) -> bool:
    for hook in module._forward_hooks.values():
        # transformers hooks a model itself, to gather the hidden states.
        if not getattr(hook, "__module__", "").startswith("transformers."):
            return True
    hooks = module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(hooks or "forward" in vars(module))


class Structure:
    """A model's modules as they are now."""

    def __init__(self, model: nn.Module) -> None:
        self._modules = [(m, type(m), dict(m._modules), is_hooked(m)) for m in model.modules()]

    def changed(self) -> list[nn.Module | None]:
        """Those of them that have since been replaced or hooked. None stands for an added one."""
        found: list[nn.Module | None] = []
        for module, kind, children, was_hooked in self._modules:
            if type(module) is not kind or is_hooked(module) != was_hooked:
                found.append(module)
            if module._modules != children:
                names = module._modules.keys() | children.keys()
                found += (
                    children.get(n) for n in names if children.get(n) is not module._modules.get(n)
                )
        return found


def trainable(model: nn.Module) -> dict[str, bool]:
    """For each parameter and buffer."""
    tensors = (*model.named_parameters(), *model.named_buffers())
    return {name: tensor.requires_grad for name, tensor in tensors}
