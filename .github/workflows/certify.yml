# Each week, build every shipped profile from the newest releases, and run its job.
# The sets that passed go to a pull request. A failed job's summary names the release that broke the stack.
name: certify

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      profiles: ${{ steps.list.outputs.profiles }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          names=$(basename --suffix=.toml profiles/*.toml | jq --raw-input . | jq --slurp --compact-output .)
          echo "profiles=$names" >> "$GITHUB_OUTPUT"

  certify:
    needs: list
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        profile: ${{ fromJSON(needs.list.outputs.profiles) }}
    env:
      PROFILE: ${{ matrix.profile }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false # the job runs code that was published last night
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for two builds of torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Certify
        shell: bash
        run: make --silent certify PROFILES="$PROFILE" | tee report.txt
      - name: Report the release that broke the stack
        if: failure()
        run: |
          sed 's/^/    /' report.txt >> "$GITHUB_STEP_SUMMARY"
          sed -n 's/^failed */::error::/p' report.txt
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.profile }}
          path: profiles/proven/${{ matrix.profile }}.*.toml

  propose:
    needs: certify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: profiles/proven
          merge-multiple: true
      - name: Open a pull request with the new sets
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add profiles/proven/*.toml
          git diff --cached --quiet && exit 0
          git switch --create "proven/$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --message "Renew the proven sets"
          git push --set-upstream origin HEAD
          gh pr create --fill
