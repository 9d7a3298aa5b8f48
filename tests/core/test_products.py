import pytest
import torch

from qfleet.core import products


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs PyTorch with oneDNN")
def test_onednn_gives_a_linear_layers_values_and_gradients(monkeypatch):
    monkeypatch.setattr(products, "_ONEDNN_PAYS", True)
    torch.manual_seed(0)
    given = [torch.randn(shape, requires_grad=True) for shape in [(70, 300), (500, 300), (500,)]]
    own, twin = (
        [outputs := layer(*given), *torch.autograd.grad(outputs.sin().sum(), given)]
        for layer in (products.product, torch.nn.functional.linear)
    )
    assert own[0].grad_fn.name() != twin[0].grad_fn.name()
    torch.testing.assert_close(own, twin, atol=0.01, rtol=1e-3)
