"""The public names and where each lives. Type checkers read this file, and so does the lazy loader."""

from .commands.auto import run_auto as run_auto
from .commands.c_export import export_c as export_c
from .commands.calibration import calibrate_rig as calibrate_rig
from .commands.demo import run_demo as run_demo
from .commands.evaluation import evaluate_policy as evaluate_policy
from .commands.identification import identify_rig as identify_rig
from .commands.initialisation import init_rig as init_rig
from .commands.monitoring import monitor_rig as monitor_rig
from .commands.running import measure_timing as measure_timing, run_policy as run_policy
from .commands.simulation import serve_rig as serve_rig
from .commands.wrapping import wrap_module as wrap_module
from .compare.comparison import compare_methods as compare_methods
from .files.errors import BadInput as BadInput, Failed as Failed, UprightError as UprightError
from .files.log.reader import read_log as read_log
from .firmware_bridge.sketch import write_firmware as write_firmware
from .report.reporting import write_report as write_report
from .runtime.host.doctor import check_host as check_host
from .runtime.policy_file import load_policy as load_policy
from .sim.rig import Rig as Rig
from .sim.rig_file import load_rig as load_rig
from .sim.scores import score_run as score_run
from .train.classical import design_lqr as design_lqr
from .training import export_policy as export_policy, list_settings as list_settings, train_policy as train_policy

__version__: str
