"""Studies of a LangChain RAG chain on HotpotQA. See docs/case-study.md."""
