"""Small stand-ins for the training libraries, laid out as the real ones are."""

from textwrap import dedent

from pinsmith.checks.finding import Finding, Skipped
from pinsmith.project import model_config, project_check
from pinsmith.project.lints import model_check
from pinsmith.session.context import load_context
from pinsmith.session.options import Options

ANY_NAME = "def __getattr__(name): ..."
TRANSFORMERS = {
    "transformers/__init__.py": """
        from typing import TYPE_CHECKING
        _import_structure = {"trainer": ["Trainer"], "extras": ["OnlyListed"]}
        if TYPE_CHECKING:
            from .models import *
            from .trainer import Trainer as Trainer
            from .training_args import TrainingArguments
        else:
            sys.modules[__name__] = _LazyModule(__name__, _import_structure)
        """,
    "transformers/models/__init__.py": "from .auto import *\nfrom .llama import *",
    "transformers/models/llama.py": "class LlamaModel: ...\nclass OddlyNamed: ...",
    "transformers/models/new/modeling_new.py": 'class Forgotten: ...\n__all__ = ["Forgotten"]',
    "transformers/models/auto/__init__.py": "from .modeling_auto import *",
    "transformers/models/auto/modeling_auto.py": "class AutoModel: ...",
    "transformers/models/auto/configuration_auto.py": """
        CONFIG_MAPPING_NAMES = OrderedDict[str, str]([("llama", "LlamaConfig"), ("qwen3", "Qwen3Config")])
        CONFIG_MAPPING_NAMES.update({"home_made": "HomeMadeConfig"})
        MODEL_NAMES = dict([("other", "Other")], **CONFIG_MAPPING_NAMES)
        """,
    "transformers/trainer.py": """
        @requires(backends=("torch",))
        class Trainer:
            @deprecate_kwarg("tokenizer", new_name="processing_class", version="5.0.0")
            def __init__(self, model=None, args=None, processing_class=None): ...
        """,
    "transformers/training_args.py": """
        @dataclass
        class TrainingArguments:
            output_dir: str = None
            learning_rate: float = 5e-5
            eval_strategy: str = "no"
            save_strategy: str = "steps"
            save_steps: int = 500
            max_steps: int = -1
            bf16: bool = False
            fp16: bool = False
            push_to_hub: bool = False
            hub_model_id: str = None
        """,
}
TRL = {
    "trl/__init__.py": "from .trainer import KTOTrainer, SFTConfig, SFTTrainer, Wrapped, Open, helper",
    "trl/dynamic.py": "def __getattr__(name): ...",
    "trl/experimental/__init__.py": "",
    "trl/experimental/orpo/__init__.py": "from .orpo_trainer import ORPOTrainer",
    "trl/experimental/orpo/orpo_trainer.py": "class ORPOTrainer: ...",
    "trl/trainer/__init__.py": """
        from transformers import Trainer, TrainingArguments
        @dataclass
        class SFTConfig(TrainingArguments):
            packing: bool = False
            max_length: int = 1024
        class SFTTrainer(Trainer):
            def __init__(self, model, args=None, processing_class=None): ...
        class KTOTrainer(SFTTrainer):
            def __init__(self, *args, beta=1, **kwargs):
                super().__init__(*args, **kwargs)
        class Wrapped:
            @some_decorator
            def __init__(self): ...
        class Open(SFTTrainer):
            def __init__(self, **kwargs):
                kwargs.pop("anything")
                super().__init__(**kwargs)
        def helper(model, *, strict=False): ...
        """,
}


def add_stack(image, transformers="4.57.6", unsloth="2026.4.8"):
    image.add("transformers", transformers, files={path: dedent(text) for path, text in TRANSFORMERS.items()})
    image.add("trl", "0.24.0", files={path: dedent(text) for path, text in TRL.items()})
    image.add("unsloth", unsloth, files={"unsloth/__init__.py": ANY_NAME})
    return image.add("peft", "0.19.1").add(
        "torch", "2.10.0", cuda="12.8", files={"torch/__init__.py": ANY_NAME}
    )


class Checked:
    """What `check` says of the project alone, worked out in this process."""

    def __init__(self, image, *paths, **options):
        where = {"source": image} if isinstance(image, str) else {"python": str(image.python)}
        loaded = load_context(Options(**where, project=paths, no_rules=True, **{"gpu": "none", **options}))
        results = project_check.judge(loaded.case, loaded.project) if paths else []
        if loaded.options.model:
            results += model_check.check(loaded.case, model_config.find(loaded.options.model))
        self.findings = [each for each in results if isinstance(each, Finding)]
        self.skipped = " | ".join(str(each.reason) for each in results if isinstance(each, Skipped))
        self.rows = [(each.id, each.severity, f"{each.file}:{each.line}") for each in self.findings]
        self.fixes = [str(each.fix) for each in self.findings]
