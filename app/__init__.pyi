"""The public names and where each lives. Type checkers read this file, and so does the lazy loader."""

from .auto import run_auto as run_auto
from .calibration import calibrate_rig as calibrate_rig
from .comparison import compare_methods as compare_methods
from .demo import run_demo as run_demo
from .evaluation import evaluate_policy as evaluate_policy
from .firmware_bridge.sketch import write_firmware as write_firmware
from .identification import identify_rig as identify_rig
from .monitoring import monitor_rig as monitor_rig
from .report.pages import write_report as write_report
from .running import measure_timing as measure_timing, run_policy as run_policy
from .runtime.doctor import check_host as check_host
from .runtime.policy_file import load_policy as load_policy
from .sim.errors import BadInput as BadInput, Failed as Failed, UprightError as UprightError
from .sim.log_reader import read_log as read_log
from .sim.rig import Rig as Rig
from .sim.rig_file import load_rig as load_rig
from .sim.scores import score_run as score_run
from .simulation import serve_rig as serve_rig
from .starter import init_rig as init_rig
from .training import export_policy as export_policy, list_settings as list_settings, train_policy as train_policy
from .wrapping import wrap_module as wrap_module

__version__: str
