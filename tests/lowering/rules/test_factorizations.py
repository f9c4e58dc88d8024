"""Small batched linear algebra."""

import pytest
import torch

import rushlight
import standalone
from machine_code import compare, failures, script
from rule_tables import check_derivatives, check_library, check_table


def systems(n, dtype=torch.float64):
    x = torch.randn(3, n, n, dtype=dtype) + 3 * torch.eye(n, dtype=dtype).roll(1, 0)
    return {"x": x, "s": x @ x.mT + torch.eye(n, dtype=dtype), "b": torch.randn(3, n, 9, dtype=dtype)}


def test_factors_and_solutions(tmp_path):
    table = """
        linalg.solve(x, b); linalg.solve(x[0], b); linalg.solve(x, b[0, :, 0])
        linalg.solve_ex(x, s, left=False); linalg.inv(x); linalg.inv_ex(x); linalg.det(x); linalg.slogdet(x)
        x.slogdet(); x.logdet(); linalg.lu(x); linalg.lu_factor(x); linalg.lu_factor_ex(x)
        linalg.lu_solve(*linalg.lu_factor(x), b, adjoint=True); linalg.cholesky(s)
        linalg.cholesky_ex(s, upper=True); b.cholesky_solve(s.tril()); s.tril().cholesky_inverse()
        linalg.solve_triangular(s, b, upper=True)
        linalg.solve_triangular(x, s, upper=False, left=False, unitriangular=True); linalg.matrix_power(x, 5)
        linalg.matrix_power(x, -2)
    """
    check_table(table, tmp_path, systems(20), systems(3), rtol=1e-6, atol=1e-7)


def test_spectra(tmp_path):
    table = """
        linalg.eigvalsh(x); linalg.svdvals(x[:, 1:]); linalg.pinv(x[..., 1:]); x.pinverse()
        linalg.matrix_rank(x); linalg.matrix_norm(x, "nuc"); linalg.norm(x[0], 2); linalg.matrix_exp(x)
    """
    check_table(table, tmp_path, systems(4, torch.float32), rtol=1e-4, atol=1e-4)


DIFFERENTIATED = """
    linalg.solve(x, b); linalg.inv(x); linalg.det(x) / 100; linalg.slogdet(x).logabsdet; linalg.det(x[:3, :3])
    linalg.cholesky(x @ x.T); linalg.solve_triangular(x, b, upper=True)
"""


@pytest.mark.parametrize("transform", ["torch.func.grad(f)(x)", "torch.func.hessian(f)(x)"])
def test_derivatives(transform, tmp_path):
    arguments = {name: tensor[0] for name, tensor in systems(4).items()}
    check_derivatives(DIFFERENTIATED, tmp_path, arguments, transform=transform, rtol=1e-6, atol=1e-6)


def test_eager_decides_what_is_singular():
    def program(x):
        return torch.linalg.inv(x) + torch.linalg.cholesky(x)

    compiled = script(program, (torch.eye(3),))
    for x in (torch.eye(3), torch.arange(1.0, 10).view(3, 3), torch.zeros(3, 3), -torch.eye(3)):
        compare(compiled, program, (x,), repeats=1)
    assert failures(compiled) == 3


def test_a_library_has_every_size(tmp_path):
    table = """
        linalg.inv(x); linalg.cholesky_ex(x).info; linalg.eigh(x).eigenvalues
        linalg.qr(x[:, :2], "complete").Q; linalg.svd(x[:2]).S; x.svd().S; linalg.lstsq(x[:, :2], x).solution
    """
    calls = [(systems(n)["x"][0],) for n in (40, 3)]
    library = check_library(table, tmp_path, {"x": "float64[n,n]"}, *calls, rtol=1e-6, atol=1e-7)
    with library.start() as model, pytest.raises(standalone.LibraryError, match="linalg_inv"):
        model(torch.ones(3, 3, dtype=torch.float64))


def test_qr_has_eagers_signs(tmp_path):
    """LAPACK does not reflect a column that has only zeros below the diagonal."""
    x = torch.randn(4, 4, dtype=torch.float64)
    first_is_zero = x.clone()
    first_is_zero[0, 0] = 0
    calls = [(one,) for one in (x, -x, x.triu(), -x.triu(), x.tril(), x.diag().diag(), x * 0, first_is_zero)]
    table = """
        linalg.qr(x).Q; linalg.qr(x).R; linalg.qr(x[:3]).Q; linalg.qr(x[:, :3], "complete").Q
    """
    check_library(table, tmp_path, {"x": "float64[4,4]"}, *calls, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("vectors", ["linalg.eigh(x).eigenvectors", "linalg.svd(x).U * 2", "x.svd().V[0]"])
def test_a_library_refuses_vectors_whose_signs_are_open(vectors, tmp_path):
    with pytest.raises(rushlight.CompileError, match="signs"):
        check_library(vectors, tmp_path, {"x": "float32[3,3]"}, (torch.eye(3),))
