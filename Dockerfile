FROM python:3.13.7-slim-trixie AS base

FROM base AS build
# For the loader's kernel.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/shunter && /opt/shunter/bin/pip install --no-cache-dir -r requirements.txt
COPY . .
RUN /opt/shunter/bin/pip install --no-cache-dir --no-deps .

FROM base
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home --shell /bin/bash shunter \
    && install -d -o shunter -g shunter /var/lib/shunter /srv/datasets /srv/join
COPY --from=build /opt/shunter /opt/shunter
ENV PATH=/opt/shunter/bin:$PATH SHUNTER_HOME=/var/lib/shunter
USER 10001
WORKDIR /home/shunter
EXPOSE 8000
CMD ["shunter", "up", "--host", "0.0.0.0"]
