# .github/workflows/lakana-try.yml. It tries each pull request, and posts what would change.
name: lakana try
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: lakana-try-${{ github.event.number }}
  cancel-in-progress: true
jobs:
  try:
    # A fork's pull request gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install Lakana
        run: pipx install "$LAKANA_SOURCE"
        env:
          # git+https://…@COMMIT, of the Lakana that you deploy with.
          LAKANA_SOURCE: ${{ vars.LAKANA_SOURCE }}
      - name: Try the change
        run: exec lakana try --against prod --format markdown > "$RUNNER_TEMP/comment.md"
        env:
          # Of `lakana serve`. Without a server, give LAKANA_LAKE and the bucket's credentials.
          LAKANA_URL: ${{ vars.LAKANA_URL }}
          LAKANA_TOKEN: ${{ secrets.LAKANA_TOKEN }}
      - name: Post the result
        if: ${{ !cancelled() }}
        run: |
          if [ -s "$RUNNER_TEMP/comment.md" ]; then
            gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/comment.md" --edit-last --create-if-none
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
