# Copy to .github/workflows/. It fails a pull request unless the study shows that quality is not
# worse than on the branch it would merge into.
name: Quality gate
on: pull_request
permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      STUDY: evals/study.py
      MARGIN: "0.05"
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: base
      - uses: actions/checkout@v4
        with:
          path: change
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        run: pip install -r change/requirements.txt # with cafe_adapters among them
      - name: Run the study before and after the change
        shell: bash
        run: |
          for side in base change; do
            (cd "$side" && cafe-adapters run "$STUDY" --no-track --fresh --html report.html)
          done
      - name: Compare
        shell: bash
        run: |
          cafe-adapters compare base/.cafe change/.cafe --margin "$MARGIN" |
            tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: "*/report.html"
