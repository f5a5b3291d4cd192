import subprocess
import sys

HEAVY = (
    "llvmlite",
    "metalcompute",
    "Metal",
    "cuda",
    "pyopencl",
    "scipy",
    "optree",
    "array_api_compat",
    "safetensors",
)


def test_importing_and_small_gradients_load_no_compiler_or_driver():
    code = f"""if True:
        import sys, numpy as np, duckgrad as dg
        x = dg.tensor([1.0, np.nan], requires_grad=True)
        np.nansum(np.exp(x)).backward()
        print([name for name in {HEAVY} if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
