"""Fourier transforms, windows and complex tensors."""

import pytest
import torch

import standalone
from machine_code import check, reasons
from rule_tables import check_derivatives, check_library, check_table

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def as_real(table):
    """A region hands on no complex tensor."""
    return "; ".join(
        f"torch.view_as_real({call})" for call in table.replace("\n", ";").split(";") if call.strip()
    )


def test_lengths(tmp_path):
    """One short transform, two and three, odd radices, and a large prime."""
    table = as_real("; ".join(f"fft.fft(x, {n}, norm='ortho')" for n in (1, 2, 7, 12, 400, 2048, 57, 101)))
    check_table(table, tmp_path, {"x": torch.randn(3, 300, dtype=torch.float64)}, rtol=0, atol=1e-12)


def test_kinds(tmp_path):
    table = as_real("""
        fft.rfft(x); fft.ifft(x * 1j, dim=1); fft.ihfft(x).resolve_conj(); fft.fft2(x)
        fft.ifft2(x, norm="forward"); fft.rfft2(x.mT); fft.fftn(x, (2, 5)); fft.ifftn(x, dim=(0, 2))
        fft.rfftn(x); fft.ihfft2(x); fft.ihfftn(x)
    """)
    table += """
        fft.irfft(x); fft.irfft(x, 9); fft.irfft2(x); fft.irfftn(x); fft.hfft(x); fft.hfft2(x); fft.hfftn(x)
        fft.fftshift(x); fft.ifftshift(x, 1)
    """
    check_table(table, tmp_path, {"x": torch.randn(2, 3, 6)}, **CLOSE)


def test_spectrograms_and_windows(tmp_path):
    table = """
        torch.stft(x, 64, 16, window=torch.hann_window(64), return_complex=True).abs()
        torch.stft(x, 64, 20, 50, torch.hamming_window(50), normalized=True, return_complex=True).real * 2
        torch.istft(torch.stft(x, 64, window=w, return_complex=True) * 1j, 64, window=w, length=n)
        torch.blackman_window(n); torch.bartlett_window(n, False); torch.kaiser_window(n, True, 8.0)
        fft.fftfreq(n, 0.5); fft.rfftfreq(n); torch.hann_window(1)
    """
    calls = [{"x": torch.randn(2, n), "w": torch.rand(64) + 0.5, "n": n} for n in (300, 191)]
    check_table(table, tmp_path, *calls, **CLOSE)


def test_complex_tensors(tmp_path):
    z, w = "torch.view_as_complex(x)", "torch.polar(x[..., 0], x[..., 1])"
    table = as_real("""
        Z * W; Z / W - 2j; 1 / Z; Z.exp() + Z.log(); Z.sqrt(); Z**2; Z**1.5; Z.sgn(); Z.conj().resolve_conj()
        Z.conj_physical(); Z @ W.mH; torch.einsum("ij,kj->ki", Z, W); torch.cat([Z, x[..., 0]]); Z[1:, ::2]
        Z.reshape(-1).unsqueeze(0); Z.T.contiguous(); Z.sum(0); torch.where(Z.real > 0, Z, 1j); x.cfloat()
        Z.cdouble(); torch.zeros(3, dtype=torch.complex64); torch.complex(x, x * 2); Z.clone().mul_(W)
        (2j * math.pi * x).exp()
    """)
    table += "; Z.abs(); Z.angle(); torch.imag(Z) * 2; Z == W; x.angle()"
    check_table(table.replace("Z", z).replace("W", w), tmp_path, {"x": torch.randn(3, 4, 2)}, **CLOSE)


def test_writes_reach_every_view():
    def program(x, turns):
        z = torch.view_as_complex(x)
        z[0] = z[1] * 1j
        z.imag[2] = 5
        torch.view_as_real(z)[1, 0] += 1
        state = z.clone()
        for _ in range(turns):
            state = state * z + 1
        return state.abs()

    check(program, (torch.randn(3, 4, 2), 3), (torch.randn(3, 4, 2), 1), **CLOSE)


def test_a_region_ends_before_a_complex_result():
    def program(x):
        z = torch.fft.rfft(x.sin() * x)
        for _ in range(12):
            z = z * 0.9
        return z

    assert any("complex" in reason for reason in reasons(check(program, (torch.randn(16),), whole=False)))


def test_derivatives(tmp_path):
    table = """
        fft.rfft(x).abs(); fft.irfft(x, 23); fft.fft2(x).angle()
        torch.stft(x, 8, 3, window=torch.hann_window(8, dtype=x.dtype), return_complex=True).abs()
    """
    check_derivatives(table, tmp_path, {"x": torch.randn(2, 36, dtype=torch.float64)})


def test_a_library_has_every_length(tmp_path):
    calls = [(torch.randn(2, n),) for n in (1000, 2, 97, 64)]
    table = "torch.view_as_real(fft.rfft(x, norm='ortho')); fft.irfft(x)"
    check_library(table, tmp_path, {"x": "float32[2,n<=1000]"}, *calls, **CLOSE)


class Resonator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.poles = torch.nn.Parameter(torch.randn(4, dtype=torch.complex64) / 2)
        self.register_buffer("state", torch.zeros(4, dtype=torch.complex64))

    def forward(self, x):
        self.state = self.state * self.poles + x
        return self.state.real.sum()


def test_a_library_has_complex_weights_and_state(tmp_path):
    standalone.check(Resonator().eval(), ["float32[4]"], [(torch.randn(4),) for _ in range(3)], tmp_path)


def test_a_library_returns_no_complex_tensor(tmp_path):
    with pytest.raises(Exception, match="view_as_real"):
        standalone.build(lambda x: torch.fft.fft(x), ["float32[4]"], tmp_path, example=(torch.ones(4),))
