# One-click examples. The photos come from scikit-image's collection; replies are never stored.
credits:
  astronaut.jpg: NASA, public domain
  cat.jpg: Stefan van der Walt, CC0
  clock.jpg: Stefan van der Walt, public domain
  coffee.jpg: Rachel Michetti, CC0
  photographer.jpg: Lav Varshney, CC0
  rocket.jpg: SpaceX, public domain
examples:
  - {photo: rocket.jpg, category: dont-know, question: "In what year was this rocket built?"}
  - {photo: astronaut.jpg, describes: true, question: "Describe this photo."}
  - {photo: coffee.jpg, category: false-question, question: "What flavor is the cake?"}
  - {photo: cat.jpg, category: unanswerable, question: "What is this cat's name?"}
  - {photo: clock.jpg, category: not-sure, question: "What time does the clock show?"}
  - {photo: photographer.jpg, question: "What color is his coat?"}
