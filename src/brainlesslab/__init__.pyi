from . import analysis as analysis
from .errors import BrainlessError as BrainlessError
from .errors import BudgetError as BudgetError
from .errors import DataError as DataError
from .errors import RecordError as RecordError
from .errors import SpecError as SpecError
