"""Writes a small model as its library would, and what the library itself gives for `SYSTEM`.

It is a program, `trained_models.py mace|nequip`, because both libraries change torch's global settings.
"""

import sys

import torch

from lammps_runs import SIX, crystal

CUTOFF = 3.6
NUMBERS = {"H": 1, "O": 8}
SYSTEM = crystal(10, 2, 2, tilt=0.2)


def mace(edge_index, shifts):
    from mace import modules

    # isort: split
    from e3nn import o3

    model = modules.ScaleShiftMACE(
        atomic_inter_scale=1.5,
        atomic_inter_shift=0.1,
        pair_repulsion=True,
        r_max=CUTOFF,
        num_bessel=4,
        num_polynomial_cutoff=5,
        max_ell=2,
        interaction_cls=modules.RealAgnosticResidualInteractionBlock,
        interaction_cls_first=modules.RealAgnosticInteractionBlock,
        num_interactions=2,
        num_elements=len(NUMBERS),
        hidden_irreps=o3.Irreps("8x0e + 8x1o"),
        MLP_irreps=o3.Irreps("8x0e"),
        atomic_energies=torch.tensor([-0.5, -2.0]).numpy(),
        avg_num_neighbors=4.0,
        atomic_numbers=list(NUMBERS.values()),
        correlation=2,
        gate=torch.nn.functional.silu,
        radial_MLP=[16],
    )
    torch.save(model, "mace.model")
    data = {
        "positions": SYSTEM.positions.clone(),
        "node_attrs": torch.eye(len(NUMBERS))[SYSTEM.species(list(NUMBERS))],
        "edge_index": edge_index,
        "shifts": shifts @ SYSTEM.cell,
        "unit_shifts": shifts,
        "cell": SYSTEM.cell,
        "batch": torch.zeros_like(SYSTEM.types),
        "ptr": torch.tensor([0, len(SYSTEM.types)]),
    }
    results = model(data, compute_stress=True)
    return results["node_energy"], results["forces"], results["stress"]


def nequip(edge_index, shifts):
    import lightning
    from nequip.train import NequIPLightningModule
    from nequip.utils.global_state import set_global_state

    # Newer versions of torch have dropped it.
    vars(torch.jit).setdefault("set_fusion_strategy", lambda strategy: None)
    set_global_state()
    model = {
        "_target_": "nequip.model.NequIPGNNModel",
        "seed": 0,
        "model_dtype": "float32",
        "type_names": list(NUMBERS),
        "r_max": CUTOFF,
        "num_layers": 3,
        "l_max": 1,
        "parity": False,
        "num_features": 8,
        "radial_mlp_depth": 1,
        "radial_mlp_width": 16,
        "avg_num_neighbors": 4.0,
        "per_type_energy_scales": 1.5,
        "per_type_energy_shifts": {"H": -0.5, "O": -2.0},
        "pair_potential": {
            "_target_": "nequip.nn.pair_potential.ZBL",
            "units": "metal",
            "chemical_species": list(NUMBERS),
        },
    }
    module = NequIPLightningModule(
        model,
        num_datasets={"train": 1, "val": 0, "test": 0, "predict": 0},
        info_dict={"versions": {}, "training_module": {"_target_": "nequip.train.NequIPLightningModule"}},
    )
    trainer = lightning.Trainer(accelerator="cpu", logger=False)
    trainer.strategy.connect(module)
    trainer.save_checkpoint("nequip.ckpt")
    data = {
        "pos": SYSTEM.positions.clone(),
        "atom_types": SYSTEM.species(list(NUMBERS)),
        "edge_index": edge_index,
        "edge_cell_shift": shifts,
        "cell": SYSTEM.cell[None],
    }
    results = module.evaluation_model["sole_model"].eval()(data)
    return results["atomic_energy"], results["forces"], results["stress"]


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    results = {"mace": mace, "nequip": nequip}[sys.argv[1]](*SYSTEM.edges(CUTOFF))
    energies, forces, stress = (one.detach().double() for one in results)
    virial = -stress[0][SIX] * SYSTEM.cell.det()
    expected = {"energy": energies.sum(), "energies": energies.flatten(), "forces": forces, "virial": virial}
    torch.save(expected, "expected.pt")
