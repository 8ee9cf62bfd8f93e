id: FetchSlide-v4
suggested:
  learning_starts: 1000
