"""`--method cautious`: the cautious relational inference of Oramas, De Raedt and Tuytelaars."""
