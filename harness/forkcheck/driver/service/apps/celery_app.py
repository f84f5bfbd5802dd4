"""The application of a Celery worker."""

import os

from forkcheck.driver.service import work
from forkcheck.driver.service.apps.celery_settings import TASK, app_for

work.start_application()
app = app_for(os.path.join(os.environ[work.FOLDER], work.BROKER), work.settings()["options"])
app.task(name=TASK)(work.run_task)
