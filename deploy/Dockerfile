# One image for JupyterLab, the site and the crawler. Build it from the repository's root.
FROM python:3.15-slim AS build
WORKDIR /src
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir dist .
RUN pip install --no-cache-dir --constraint requirements.txt --editable ".[site]"
RUN mkdocs build

FROM python:3.15-slim
COPY --from=build /src/dist /src/requirements.txt /tmp/install/
RUN pip install --no-cache-dir --constraint /tmp/install/requirements.txt /tmp/install/*.whl
COPY --from=build /src/site /srv/site
COPY deploy/crawler /srv/crawler
# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --create-home --uid 1000 --shell /bin/bash learner \
    && install --directory --owner learner --group learner /home/learner/my-lab /srv/pages
ENV PYTHONUNBUFFERED=1 SHELL=/bin/bash
USER learner
WORKDIR /home/learner
CMD ["celery-lab", "start", "my-lab", "--", "--ip=0.0.0.0", "--no-browser"]
