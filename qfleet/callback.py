"""Shows a run's figures to the caller's function, which may ask it to stop."""

from collections.abc import Callable

import numpy as np

from qfleet.summary import Summary

type CallbackFunction = Callable[[Summary], object]


class Callback:
    """One that raises also stops the run, in good order. Its error is kept until then."""

    def __init__(self, function: CallbackFunction | None) -> None:
        self._function = function
        self.wants_to_stop = False
        self.error: BaseException | None = None

    def show(self, summary: Summary) -> None:
        if self._function and summary.state != "starting" and not self.error:
            try:
                answer = self._function(summary)
            except (Exception, SystemExit) as error:
                self.error, answer = error, True
            # Only True: what a logger happens to return must not end a run.
            self.wants_to_stop |= isinstance(answer, bool | np.bool_) and bool(answer)
